func.func @broken(%f: f32) {
  // error: needs bounds and a step of one integer type
  scf.for %k = %f to %f step %f : f32 {}
  return
}

// -----

func.func @broken(%i: i32, %n: index) {
  // error: needs bounds and a step of one integer type
  "scf.for"(%n, %i, %n) ({
^body(%k: index):
    scf.yield
  }) : (index, i32, index) -> ()
  return
}

// -----

func.func @broken(%f: f32, %n: index) {
  // error: must have a result of type f32
  %0 = "scf.for"(%n, %n, %n, %f) ({
^body(%k: index, %x: f32):
    scf.yield %x : f32
  }) : (index, index, index, f32) -> f64
  return
}

// -----

func.func @broken(%n: index) {
  // error: needs block arguments of types (index)
  "scf.for"(%n, %n, %n) ({
    scf.yield
  }) : (index, index, index) -> ()
  return
}

// -----

func.func @broken(%f: f32, %d: f64, %n: index) {
  %0 = scf.for %k = %n to %n step %n iter_args(%x = %f) -> f32 {
    // error: must give (f32), not (f64)
    scf.yield %d : f64
  }
  return
}

// -----

func.func @broken(%f: f32, %bit: i1) {
  // error: needs an else for its results
  %0 = scf.if %bit -> f32 {
    scf.yield %f : f32
  }
  return
}

// -----

func.func @broken(%bit: i1) {
  // error: needs block arguments of types ()
  scf.if %bit {
^body(%x: f32):
    scf.yield
  }
  return
}

// -----

func.func @broken(%f: f32, %bit: i1) {
  scf.if %bit {
  } else {
    // error: must give (), not (f32)
    scf.yield %f : f32
  }
  return
}

// -----

func.func @broken(%f: f32, %bit: i1) {
  // error: needs block arguments of types (f32)
  "scf.while"(%f) ({
    scf.condition(%bit)
  }, {
    scf.yield %f : f32
  }) : (f32) -> ()
  return
}

// -----

func.func @broken(%f: f32, %bit: i1) {
  scf.while : () -> () {
    // error: must give (i1), not (i1, f32)
    scf.condition(%bit) %f : f32
  } do {
    scf.yield
  }
  return
}

// -----

func.func @broken(%f: f32, %bit: i1) {
  // error: needs block arguments of types (f32)
  %0 = scf.while : () -> f32 {
    scf.condition(%bit) %f : f32
  } do {
    scf.yield
  }
  return
}

// -----

func.func @broken(%f: f32, %bit: i1) {
  scf.while : () -> () {
    scf.condition(%bit)
  } do {
    // error: must give (), not (f32)
    scf.yield %f : f32
  }
  return
}

// -----

func.func @broken() {
  scf.while : () -> () {
    // error: which must end in scf.condition
    scf.yield
  } do {
    scf.yield
  }
  return
}
