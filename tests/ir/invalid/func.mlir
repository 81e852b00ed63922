func.func @broken(%f: f32) {
  // error: must give (), not (f32)
  return %f : f32
}

// -----

// error: must be private if it has no body
func.func @declared()

// -----

// error: needs block arguments of its input types
func.func @broken(f32) {
  return
}

// -----

// error: needs 1 dictionaries in 'arg_attrs'
func.func private @declared(f32) attributes {arg_attrs = [{}, {}]}

// -----

// error: needs a dialect's prefix on attributes in its signature
func.func private @declared() -> (f32 {note})

// -----

module @callee {}
func.func @broken() {
  // error: must name a func.func, not a builtin.module
  call @callee() : () -> ()
  return
}

// -----

func.func @broken(%f: f32) {
  // error: must have its callee's type, (f32) -> ()
  call @broken(%f, %f) : (f32, f32) -> ()
  return
}
