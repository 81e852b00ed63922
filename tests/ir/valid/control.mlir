func.func private @declared(i32, f32 {llvm.noundef}) -> (f32 {llvm.noundef}, i1)
func.func nested @named_and_declared(%ignored: i32) attributes {llvm.emit_c_interface}

func.func @calls(%a: i32, %x: f32) -> f32 {
  %pair:2 = call @declared(%a, %x) : (i32, f32) -> (f32, i1)
  %value, %flag = func.call @declared(%a, %pair#0) : (i32, f32) -> (f32, i1)
  cf.assert %pair#1, "must hold"
  call @named_and_declared(%a) : (i32) -> ()
  func.return %pair : f32
}

func.func @labelled_entry(i32) -> i32 {
^entry(%a: i32):
  return %a : i32
}

// The definition of %later dominates its use, and comes after it in the text.
func.func @forward(%go: i1, %a: i32, %x: f32) -> i32 {
  cf.br ^define
^use(%count: i32):
  %sum = arith.addi %later, %count : i32
  %less = arith.cmpi slt, %later, %sum : i32
  %chosen = arith.select %both#1, %both#0, %x : f32
  scf.if %both#1 {
    memref.store %later, %cell[] : memref<i32>
  }
  cf.cond_br %less weights([3, 1]), ^use(%sum : i32), ^done(%sum, %x : i32, f32)
^define:
  %later = arith.muli %a, %a : i32
  %cell = memref.alloca() : memref<i32>
  %both:2 = func.call @declared(%a, %x) : (i32, f32) -> (f32, i1)
  cf.cond_br %go, ^use(%a : i32), ^define
^done(%result: i32, %unused: f32):
  return %result : i32
^unreachable:
  return %sum : i32
}

func.func @loops(%n: index, %a: i32, %x: f32, %go: i1) {
  scf.for %i = %n to %n step %n {
  }
  %0:2 = scf.for %i = %a to %a step %a iter_args(%sum = %x, %last = %a) -> (f32, i32) : i32 {
    scf.yield %sum, %i : f32, i32
  } {note}
  scf.for unsigned %i = %n to %n step %n {
    scf.yield
  }
  %1 = scf.while (%count = %a) : (i32) -> f32 {
    scf.condition(%go) %x : f32
  } do {
  ^body(%passed: f32):
    scf.yield %a : i32
  } attributes {note}
  scf.while : () -> () {
    scf.condition(%go)
  } do {
    scf.yield
  }
  return
}

func.func @branches(%go: i1, %x: f32) {
  scf.if %go {
  }
  scf.if %go {
  } else {
    vector.print %x : f32
  } {note}
  %0 = scf.if %go -> f32 {
    scf.yield %x : f32
  } else {
    scf.yield %x : f32
  }
  return
}
