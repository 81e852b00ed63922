func.func @broken(%f: f32) {
  // error: %missing is not defined
  %0 = arith.addf %f, %missing : f32
  return
}

// -----

// error: %missing is not defined
vector.print %missing : f32

// -----

func.func @broken(%f: f32, %bit: i1) {
  scf.if %bit {
    %inner = arith.negf %f : f32
  }
  // error: %inner is not defined
  vector.print %inner : f32
  return
}

// -----

func.func @broken(%f: f32) {
  %0 = arith.negf %f : f32
  // error: %f has type f32, not f64
  vector.print %f : f64
  return
}

// -----

func.func @broken(%f: f32) {
  cf.br ^second
^first:
  // error: %late has type f32, not i32
  vector.print %late : i32
  return
^second:
  %late = arith.negf %f : f32
  cf.br ^first
}

// -----

func.func @broken(%f: f32) {
  %0 = arith.negf %f : f32
  // error: %0 is defined twice
  %0 = arith.negf %f : f32
  return
}

// -----

func.func @broken(%f: f32) {
  // error: %f has no result #1
  vector.print %f#1 : f32
  return
}

// -----

func.func @broken(%f: f32) {
  // error: 'arith.negf' has 1 results, and 2 are named
  %0:2 = arith.negf %f : f32
  return
}

// -----

func.func @broken() {
  // error: a name stands for at least one result
  %0:0 = gpu.barrier
  return
}

// -----

func.func @broken(%f: f32) {
  // error: the op 'arith.add' is unknown or not supported; did you mean 'arith.add
  %0 = arith.add %f, %f : f32
  return
}

// -----

// MLIR accepts: it is told to allow any dialect.
func.func @broken() {
  // error: the op 'other.op' is unknown or not supported
  "other.op"() : () -> ()
  return
}

// -----

func.func @broken(%f: f32) {
  // error: 'wf.all_reduce' has only the generic form
  %0 = wf.all_reduce add %f : f32
  return
}

// -----

// error: this '{' is never closed
func.func @broken() {
  return

// -----

func.func private @declared()
// error: expected an operation, found '}'
}

// -----

func.func @broken(%f: f32) {
  // error: expected ':', found 'f32'
  %0 = arith.negf %f f32
  return
}

// -----

// error: expected ',' or ')', found '%y'
func.func private @declared(%x: f32 %y: f32)

// -----

func.func @broken(%f: f32) {
  %0 = arith.addf %f, %f : f32
  // error: expected a value such as %x, found '1.0'
  cf.assert 1.0, "never"
  return
}

// -----

func.func @broken(%f: f32) {
  // error: there are 1 operands, and 2 types for them
  %0 = "arith.negf"(%f) : (f32, f32) -> f32
  return
}

// -----

func.func @broken(%f: f32) {
  // error: expected a function type, found f32
  %0 = "arith.negf"(%f) : f32
  return
}

// -----

func.func @broken() {
  // error: the block ^nowhere is not defined
  cf.br ^nowhere
}

// -----

func.func @broken() {
  cf.br ^twice
^twice:
  return
  // error: the block ^twice is defined twice
^twice:
  return
}

// -----

func.func @broken(%bit: i1) {
  // error: the string does not end on its line
  cf.assert %bit, "open
  return
}

// -----

func.func @broken(%bit: i1) {
  // error: the string has an unknown escape
  cf.assert %bit, "\q"
  return
}

// -----

// error: the alias !absent is not defined
func.func private @declared(!absent)

// -----

#one = 1
// error: the alias #one is defined twice
#one = 2

// -----

// error: the alias #itself is not defined
#itself = [#itself]

// -----

func.func @broken() {
  // error: the attribute note is given twice
  gpu.barrier {note, note}
  return
}

// -----

func.func @broken() {
  // error: an attribute's name cannot be empty
  gpu.barrier {"" = 1}
  return
}

// -----

func.func @broken() {
  // error: expected an attribute value, found '}'
  gpu.barrier {note = }
  return
}

// -----

func.func @broken() {
  // error: closes a different kind of bracket
  gpu.barrier {note = #other.thing<(]>}
  return
}

// -----

func.func @broken() {
  // error: expected an integer for i32, found 1.5
  %0 = arith.constant 1.5 : i32
  return
}

// -----

func.func @broken() {
  // error: expected a float, such as 1.0, for f32, found 1
  %0 = arith.constant 1 : f32
  return
}

// -----

func.func @broken() {
  // error: 256 does not fit in i8
  %0 = arith.constant 256 : i8
  return
}

// -----

func.func @broken() {
  // error: -1 does not fit in ui8
  %0 = arith.constant dense<-1> : vector<2xui8>
  return
}

// -----

func.func @broken() {
  // error: 128 does not fit in si8
  %0 = arith.constant dense<128> : vector<2xsi8>
  return
}

// -----

func.func @broken() {
  // error: 0x10000 does not fit in f16
  %0 = arith.constant 0x10000 : f16
  return
}

// -----

func.func @broken() {
  // error: the elements have shape [3], which is not that of vector<2xi32>
  %0 = arith.constant dense<[1, 2, 3]> : vector<2xi32>
  return
}

// -----

func.func @broken() {
  // error: the rows have different shapes
  %0 = arith.constant dense<[[1, 2], [3]]> : vector<2x2xi32>
  return
}

// -----

func.func @broken() {
  // error: the string has 3 bytes, which do not fill vector<2xi32>
  %0 = arith.constant dense<"0x010203"> : vector<2xi32>
  return
}

// -----

func.func @broken() {
  // error: expected a string of hex digits
  %0 = arith.constant dense<"12"> : vector<2xi8>
  return
}

// -----

func.func @broken() {
  // error: an array cannot hold i4
  gpu.barrier {note = array<i4: 1>}
  return
}

// -----

func.func @broken(%f: f32) {
  return

// error: 'func.func' cannot be inside 'func.func'; is a '}' missing before it?
func.func @next(%f: f32) {
  return
}

// -----

func.func @broken(%f: f32) {
  // error: expected ':', found 'return'
  %0 = arith.negf %f
  return
}

// -----

func.func @broken(%f: f32) {
  // error: expected a value such as %x, found '1.0'
  %0 = arith.addf %f, 1.0 : f32
  return
}

// -----

func.func @broken(%m: memref<4xf32>) {
  // error: expected a value such as %x, found '0'
  %0 = memref.load %m[0] : memref<4xf32>
  return
}

// -----

// error: expected a float, such as 1.0, for f32, found 1e5
%0 = arith.constant 1e5 : f32

// -----

// error: expected an integer for i32, found 1e5
%0 = arith.constant 1e5 : i32

// -----

// error: expected an integer for i32, found true
%0 = arith.constant dense<true> : vector<2xi32>
