func.func @broken(%n: index) {
  // error: repeats a case
  scf.index_switch %n case 1 { scf.yield } case 1 { scf.yield } default {}
  return
}

// -----

func.func @broken(%n: index, %x: f32, %d: f64) {
  // error: must give (f32), not (f64)
  %0 = scf.index_switch %n -> f32 case 1 { scf.yield %d : f64 } default { scf.yield %x : f32 }
  return
}

// -----

func.func @broken(%n: index) {
  // error: must end in scf.yield
  scf.index_switch %n case 1 { vector.print } default {}
  return
}

// -----

func.func @broken(%n: index) {
  // error: takes 2 regions
  "scf.index_switch"(%n) ({ scf.yield }) {cases = array<i64: 1>} : (index) -> ()
  return
}

// -----

func.func @broken() {
  // error: must give (f32), not ()
  %0 = scf.execute_region -> f32 { scf.yield }
  return
}

// -----

func.func @broken(%n: index) {
  // error: needs an integer flag
  cf.switch %n : index, [default: ^end]
^end:
  return
}

// -----

func.func @broken(%k: i32) {
  // MLIR accepts: LLVM refuses it later
  // error: repeats a case
  cf.switch %k : i32, [default: ^end, 1: ^end, 1: ^end]
^end:
  return
}

// -----

func.func @broken(%k: i32) {
  // error: needs a value of type i32 for each case
  "cf.switch"(%k)[^end, ^end] {case_operand_segments = array<i32: 0>, case_values = dense<1> : vector<1xi8>, operandSegmentSizes = array<i32: 1, 0, 0>} : (i32) -> ()
^end:
  return
}

// -----

func.func @broken(%k: i32) {
  // error: must share its operands among its cases
  "cf.switch"(%k)[^end, ^end] {case_operand_segments = array<i32: 1>, case_values = dense<1> : vector<1xi32>, operandSegmentSizes = array<i32: 1, 0, 0>} : (i32) -> ()
^end:
  return
}
