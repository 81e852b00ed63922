func.func @broken(%f: f32) {
  // error: must keep the element type
  %0 = vector.broadcast %f : f32 to vector<4xf64>
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: may only add leading dimensions and stretch those of extent 1
  %0 = vector.broadcast %v : vector<4xf32> to vector<4x2xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: must keep the number of elements
  %0 = vector.shape_cast %v : vector<4xf32> to vector<2x4xf32>
  return
}

// -----

func.func @broken(%tile: vector<2x4xf32>) {
  // error: needs a permutation of its dimensions
  %0 = vector.transpose %tile, [1, 1] : vector<2x4xf32> to vector<4x4xf32>
  return
}

// -----

func.func @broken(%tile: vector<2x4xf32>) {
  // error: must have a result of type vector<4x2xf32>
  %0 = vector.transpose %tile, [1, 0] : vector<2x4xf32> to vector<2x4xf32>
  return
}

// -----

func.func @broken(%n: index, %v: vector<4xf32>) {
  // error: lacks a position
  %0 = "vector.extract"(%v, %n) <{static_position = array<i64: 0>}> : (vector<4xf32>, index) -> f32
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: position is out of range
  %0 = vector.extract %v[4] : f32 from vector<4xf32>
  return
}

// -----

// MLIR accepts: there are no poison values.
func.func @broken(%f: f32, %v: vector<4xf32>) {
  // error: position is out of range
  %0 = vector.insert %f, %v[-1] : f32 into vector<4xf32>
  return
}

// -----

// MLIR accepts: it compares only the ranks.
func.func @broken(%v2: vector<2xf32>, %tile: vector<2x4xf32>) {
  // error: needs one slice of vector<2x4xf32> at that position, not vector<2xf32>
  %0 = vector.insert %v2, %tile[0] : vector<2xf32> into vector<2x4xf32>
  return
}

// -----

func.func @broken(%f: f32, %v: vector<4xf32>) {
  // error: must have a result of type vector<4xf32>
  %0 = "vector.insert"(%f, %v) <{static_position = array<i64: 0>}> : (f32, vector<4xf32>) -> vector<2xf32>
  return
}

// -----

func.func @broken(%f: f32) {
  // error: needs one value of the element type for each element
  %0 = vector.from_elements %f, %f : vector<3xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>, %vd: vector<4xf64>) {
  // error: needs vectors that differ only in their first extent
  %0 = vector.shuffle %v, %vd [0] : vector<4xf32>, vector<4xf64>
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: mask is out of range
  %0 = vector.shuffle %v, %v [8] : vector<4xf32>, vector<4xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: must have a result of type vector<1xf32>
  %0 = "vector.shuffle"(%v, %v) <{mask = array<i64: 0>}> : (vector<4xf32>, vector<4xf32>) -> vector<4xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: must keep the number of bits in each row
  %0 = vector.bitcast %v : vector<4xf32> to vector<4xf64>
  return
}

// -----

func.func @broken(%n: index, %mv: memref<4xvector<2xf32>>) {
  // error: needs a vector of the memref's element type
  %0 = vector.load %mv[%n] : memref<4xvector<2xf32>>, vector<4xf32>
  return
}

// -----

func.func @broken(%n: index, %vi: vector<4xi32>, %m: memref<4xf32>) {
  // error: needs a vector of the element type
  vector.store %vi, %m[%n] : memref<4xf32>, vector<4xi32>
  return
}

// -----

func.func @broken(%n: index, %tile: vector<2x4xf32>, %m: memref<4xf32>) {
  // error: has more dimensions than its memref
  vector.store %tile, %m[%n] : memref<4xf32>, vector<2x4xf32>
  return
}

// -----

func.func @broken(%n: index, %spread: memref<4xf32, strided<[2]>>) {
  // error: needs a memref whose last stride is 1
  %0 = vector.load %spread[%n] : memref<4xf32, strided<[2]>>, vector<2xf32>
  return
}

// -----

func.func @broken(%f: f32) {
  // error: takes a string or a value, not both
  vector.print %f : f32 str "both"
  return
}

// -----

func.func @broken(%f: f32, %point: vector<f32>) {
  // error: needs a source with at least one dimension
  %0 = vector.multi_reduction <add>, %point, %f [] : vector<f32> to f32
  return
}

// -----

// MLIR accepts: it does not check the kind against the type.
func.func @broken(%f: f32, %v: vector<4xf32>) {
  // error: has no kind 'xor' for f32
  %0 = vector.multi_reduction <xor>, %v, %f [0] : vector<4xf32> to f32
  return
}

// -----

// MLIR accepts: it does not check the dimensions.
func.func @broken(%v: vector<4xf32>) {
  // error: dimension is out of range
  %0 = vector.multi_reduction <add>, %v, %v [1] : vector<4xf32> to vector<4xf32>
  return
}

// -----

// MLIR accepts: it does not check the dimensions.
func.func @broken(%v2: vector<2xf32>, %tile: vector<2x4xf32>) {
  // error: repeats a dimension
  %0 = vector.multi_reduction <add>, %tile, %v2 [1, 1] : vector<2x4xf32> to vector<2xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>, %tile: vector<2x4xf32>) {
  // error: needs an accumulator of type vector<2xf32>
  %0 = vector.multi_reduction <add>, %tile, %v [1] : vector<2x4xf32> to vector<4xf32>
  return
}

// -----

func.func @broken(%f: f32, %v: vector<4xf32>) {
  // error: must have a result of type f32
  %0 = vector.multi_reduction <add>, %v, %f [0] : vector<4xf32> to f64
  return
}

// -----

func.func @broken(%tile: vector<2x4xf32>) {
  // error: needs a source with at most one dimension
  %0 = vector.reduction <add>, %tile : vector<2x4xf32> into f32
  return
}

// -----

func.func @broken(%d: f64, %v: vector<4xf32>) {
  // error: needs an accumulator of type f32
  %0 = vector.reduction <add>, %v, %d : vector<4xf32> into f32
  return
}

// -----

func.func @broken(%vi: vector<4xi32>) {
  // error: has no kind 'maximumf' for i32
  %0 = vector.reduction <maximumf>, %vi : vector<4xi32> into i32
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: must have a result of type f32
  %0 = vector.reduction <add>, %v : vector<4xf32> into f64
  return
}

// -----

func.func @broken(%v: vector<4xf32>, %point: vector<f32>) {
  // error: dimension is out of range
  %0:2 = vector.scan <add>, %v, %point {inclusive = true, reduction_dim = 1} : vector<4xf32>, vector<f32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>, %tile: vector<2x4xf32>) {
  // error: needs an initial value of type vector<2xf32>
  %0:2 = vector.scan <add>, %tile, %v {inclusive = true, reduction_dim = 1} : vector<2x4xf32>, vector<4xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>, %point: vector<f32>) {
  // error: has no kind 'or' for f32
  %0:2 = vector.scan <or>, %v, %point {inclusive = true, reduction_dim = 0} : vector<4xf32>, vector<f32>
  return
}

// -----

// MLIR accepts: only reductions can be masked here.
func.func @broken(%v: vector<4xf32>, %mask: vector<4xi1>) {
  // error: must hold one reduction and nothing else
  %0 = vector.mask %mask { vector.yield %v : vector<4xf32> } : vector<4xi1> -> vector<4xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>, %mask: vector<4xi1>) {
  // error: must give the result of its reduction
  %0 = vector.mask %mask { vector.reduction <add>, %v : vector<4xf32> into f32 } : vector<4xi1> -> f64
  return
}

// -----

func.func @broken(%v: vector<4xf32>, %mask2: vector<2xi1>) {
  // error: needs a mask of type vector<4xi1>
  %0 = vector.mask %mask2 { vector.reduction <add>, %v : vector<4xf32> into f32 } : vector<2xi1> -> f32
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: needs one slice of vector<4xf32> at that position, not vector<f32>
  %0 = vector.extract %v[0] : vector<f32> from vector<4xf32>
  return
}

// -----

func.func @broken(%m: memref<2xvector<2x4xf32>>, %n: index, %tile: vector<2x4xf32>) {
  // error: has more dimensions than its memref
  vector.store %tile, %m[%n] : memref<2xvector<2x4xf32>>, vector<2x4xf32>
  return
}
