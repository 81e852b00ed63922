func.func @broken(%m: memref<4xf32>) {
  // error: needs one index for each dimension
  %0 = memref.load %m[] : memref<4xf32>
  return
}

// -----

func.func @broken(%n: index, %m: memref<4xf32>) {
  // error: must have a result of type f32
  %0 = "memref.load"(%m, %n) : (memref<4xf32>, index) -> f64
  return
}

// -----

func.func @broken(%d: f64, %n: index, %m: memref<4xf32>) {
  // error: needs a value of the element type
  memref.store %d, %m[%n] : memref<4xf32>
  return
}

// -----

func.func @broken(%n: index, %m: memref<4xf32>) {
  // error: needs a locality from 0 to 3
  memref.prefetch %m[%n], read, locality<4>, data : memref<4xf32>
  return
}

// -----

func.func @broken(%d: f64, %n: index, %m: memref<4xf32>) {
  // error: needs a value of the element type
  %0 = memref.atomic_rmw addf %d, %m[%n] : (f64, memref<4xf32>) -> f32
  return
}

// -----

func.func @broken(%f: f32, %n: index, %m: memref<4xf32>) {
  // error: has no kind 'addi' for f32
  %0 = memref.atomic_rmw addi %f, %m[%n] : (f32, memref<4xf32>) -> f32
  return
}

// -----

func.func @broken(%n: index, %mn: memref<4xindex>) {
  // error: needs a memref of signless integers or floats
  %0 = memref.generic_atomic_rmw %mn[%n] : memref<4xindex> {
^body(%old: index):
    memref.atomic_yield %old : index
  }
  return
}

// -----

func.func @broken(%f: f32, %n: index, %m: memref<4xf32>) {
  // error: needs one block argument of f32
  %0 = memref.generic_atomic_rmw %m[%n] : memref<4xf32> {
    memref.atomic_yield %f : f32
  }
  return
}

// -----

func.func @broken(%d: f64, %n: index, %m: memref<4xf32>) {
  %0 = memref.generic_atomic_rmw %m[%n] : memref<4xf32> {
^body(%old: f32):
    // error: must give (f32), not (f64)
    memref.atomic_yield %d : f64
  }
  return
}

// -----

func.func @broken(%n: index, %m: memref<4xf32>) {
  %0 = memref.generic_atomic_rmw %m[%n] : memref<4xf32> {
^body(%old: f32):
    // error: is not arithmetic, which is all that an atomic may hold
    memref.store %old, %m[%n] : memref<4xf32>
    memref.atomic_yield %old : f32
  }
  return
}

// -----

func.func @broken() {
  // error: needs one size for each ?
  %0 = memref.alloc() : memref<?xf32>
  return
}

// -----

// MLIR accepts: only views have layouts.
func.func @broken() {
  // error: with a layout is not supported
  %0 = memref.alloc() : memref<4xf32, strided<[2]>>
  return
}

// -----

// MLIR accepts: it is past a limit.
func.func @broken() {
  // error: allocates 1,073,741,828 bytes, and the limit is 1,073,741,824
  %0 = memref.alloc() : memref<268435457xf32>
  return
}

// -----

// MLIR accepts: it is past a limit.
func.func @broken() {
  // error: allocates 262,145 bytes, and the limit is 262,144
  %0 = memref.alloca() : memref<262145xi8, 3>
  return
}

// -----

func.func @broken(%m: memref<4xf32>, %mi: memref<4xi32>) {
  // error: needs memrefs of one element type
  memref.copy %m, %mi : memref<4xf32> to memref<4xi32>
  return
}

// -----

func.func @broken(%m: memref<4xf32>, %m8: memref<8xf32>) {
  // error: needs memrefs of one shape
  memref.copy %m, %m8 : memref<4xf32> to memref<8xf32>
  return
}

// -----

// error: needs a static shape
memref.global @table : memref<?xf32>

// -----

// MLIR accepts: only views have layouts.
// error: with a layout is not supported
memref.global @table : memref<4xf32, strided<[2]>>

// -----

// error: needs an initial value of its own shape and element type
"memref.global"() <{sym_name = "table", type = memref<4xf32>, initial_value = dense<1> : tensor<4xi32>}> : () -> ()

// -----

// MLIR accepts: it is past a limit.
// error: allocates 4,000,000,000 bytes
memref.global @table : memref<1000000000xf32> = dense<0.0>

// -----

func.func @broken() {
  // error: must name a memref.global of its result type
  %0 = memref.get_global @broken : memref<4xf32>
  return
}

// -----

func.func @broken(%n: index, %m0: memref<f32>) {
  // error: needs a memref with dimensions
  %0 = memref.dim %m0, %n : memref<f32>
  return
}

// -----

func.func @broken(%m: memref<4xf32>) {
  // error: needs memrefs of one shape
  %0 = memref.cast %m : memref<4xf32> to memref<8xf32>
  return
}

// -----

func.func @broken(%m: memref<4xf32>) {
  // error: must keep the memory space
  %0 = memref.cast %m : memref<4xf32> to memref<4xf32, 3>
  return
}

// -----

func.func @broken(%any: memref<*xf32>) {
  // error: needs one of its memrefs to be ranked
  %0 = memref.cast %any : memref<*xf32> to memref<*xf32>
  return
}

// -----

func.func @broken(%m: memref<4xf32>) {
  // error: needs layouts that may agree
  %0 = memref.cast %m : memref<4xf32> to memref<4xf32, strided<[2]>>
  return
}

// -----

func.func @broken(%n: index, %m: memref<4xf32>) {
  // error: needs a 1-D memref of i8
  %0 = memref.view %m[%n][] : memref<4xf32> to memref<2xf32>
  return
}

// -----

func.func @broken(%n: index, %bytes: memref<64xi8>) {
  // error: needs contiguous memrefs
  %0 = memref.view %bytes[%n][] : memref<64xi8> to memref<2xf32, strided<[2]>>
  return
}

// -----

func.func @broken(%n: index, %bytes: memref<64xi8>) {
  // error: must keep the memory space
  %0 = memref.view %bytes[%n][] : memref<64xi8> to memref<2xf32, 3>
  return
}

// -----

func.func @broken(%n: index, %bytes: memref<64xi8>) {
  // error: needs one size for each ?
  %0 = memref.view %bytes[%n][] : memref<64xi8> to memref<?xf32>
  return
}

// -----

func.func @broken() {
  // error: attribute 'alignment' must be a power of two, not 3
  %0 = memref.alloc() {alignment = 3} : memref<4xf32>
  return
}

// -----

func.func @broken(%m: memref<2x2xf32>) {
  // error: needs 1-D memrefs without a layout
  %0 = memref.realloc %m : memref<2x2xf32> to memref<8xf32>
  return
}

// -----

func.func @broken(%m: memref<4xf32>) {
  // error: must keep the element type
  %0 = memref.realloc %m : memref<4xf32> to memref<8xi32>
  return
}

// -----

func.func @broken(%m: memref<4xf32>) {
  // error: needs one size for each ?
  %0 = memref.realloc %m : memref<4xf32> to memref<?xf32>
  return
}

// -----

// MLIR accepts: it has no limit
func.func @broken(%m: memref<4xf32>) {
  // error: and the limit is
  %0 = memref.realloc %m : memref<4xf32> to memref<1000000000xf32>
  return
}
