func.func @broken() {
  // error: needs a result of i1
  %0 = vector.constant_mask [2] : vector<4xi8>
  return
}

// -----

func.func @broken(%n: index) {
  // error: needs one size for each dimension
  %0 = vector.create_mask %n : vector<4x6xi1>
  return
}

// -----

func.func @broken() {
  // error: size is out of range
  %0 = vector.constant_mask [5] : vector<4xi1>
  return
}

// -----

func.func @broken() {
  // error: needs all its sizes to be 0, or none
  %0 = vector.constant_mask [2, 0] : vector<4x6xi1>
  return
}

// -----

func.func @broken() {
  // error: needs a 1-D result of index
  %0 = vector.step : vector<4xi32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: needs 1 strides of 1
  %0 = vector.extract_strided_slice %v {offsets = [0], sizes = [2], strides = [2]} : vector<4xf32> to vector<2xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: needs a slice that lies inside
  %0 = vector.extract_strided_slice %v {offsets = [3], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: must have a result of type vector<2xf32>
  %0 = vector.extract_strided_slice %v {offsets = [0], sizes = [2], strides = [1]} : vector<4xf32> to vector<4xf32>
  return
}

// -----

func.func @broken(%w: vector<4x6xf32>, %ints: vector<4xi32>) {
  // error: the elements of its dest
  %0 = vector.insert_strided_slice %ints, %w {offsets = [0, 0], strides = [1]} : vector<4xi32> into vector<4x6xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>, %w: vector<4x6xf32>) {
  // error: needs a slice that lies inside
  %0 = vector.insert_strided_slice %v, %w {offsets = [0, 3], strides = [1]} : vector<4xf32> into vector<4x6xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>, %w: vector<4x6xf32>) {
  // error: must have a result of type vector<4x6xf32>
  %0 = "vector.insert_strided_slice"(%v, %w) {offsets = [0, 0], strides = [1]} : (vector<4xf32>, vector<4x6xf32>) -> vector<4xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: must have a result of type f32, f32, f32, f32
  %0 = "vector.to_elements"(%v) : (vector<4xf32>) -> f32
  return
}

// -----

func.func @broken(%v: vector<4xf32>, %ints: vector<4xi32>) {
  // error: needs operands of one type
  %0 = vector.interleave %v, %ints : vector<4xf32> -> vector<8xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: must have a result of type vector<8xf32>
  %0 = vector.interleave %v, %v : vector<4xf32> -> vector<4xf32>
  return
}

// -----

func.func @broken(%ints: vector<4xi32>) {
  // error: needs float vectors of one type
  %0 = vector.fma %ints, %ints, %ints : vector<4xi32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>, %w: vector<4x6xf32>) {
  // error: needs a row, and a row or scalar
  %0 = vector.outerproduct %v, %w : vector<4xf32>, vector<4x6xf32>
  return
}

// -----

func.func @broken(%x: f32, %v: vector<4xf32>) {
  // error: must have a result of type vector<4xf32>
  %0 = "vector.outerproduct"(%v, %x) : (vector<4xf32>, f32) -> vector<4x6xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>, %w: vector<4x6xf32>) {
  // error: needs an accumulator of type vector<4x4xf32>
  %0 = vector.outerproduct %v, %v, %w : vector<4xf32>, vector<4xf32>
  return
}

// -----

func.func @broken(%x: f32, %v: vector<4xf32>) {
  // error: has no kind 'xor' for f32
  %0 = vector.outerproduct %v, %x {kind = #vector.kind<xor>} : vector<4xf32>, f32
  return
}

// -----

func.func @broken(%ints: vector<4xi32>) {
  // MLIR accepts: it leaves the meaning to a later pass
  // error: only between integers of one width
  %0 = builtin.unrealized_conversion_cast %ints : vector<4xi32> to vector<4xf32>
  return
}

// -----

func.func @broken(%d: f64) {
  // error: needs a value of the element type
  %0 = vector.splat %d : vector<4xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: needs a 1-D vector and a position
  %0 = vector.extractelement %v[] : vector<4xf32>
  return
}

// -----

func.func @broken(%x: f32, %v: vector<4xf32>) {
  // error: needs an integer position
  %0 = vector.extractelement %v[%x : f32] : vector<4xf32>
  return
}

// -----

func.func @broken(%n: index, %v: vector<4xf32>) {
  // error: must have a result of type f32
  %0 = "vector.extractelement"(%v, %n) : (vector<4xf32>, index) -> f64
  return
}

// -----

func.func @broken(%n: index, %d: f64, %v: vector<4xf32>) {
  // error: needs a value of the element type
  %0 = vector.insertelement %d, %v[%n : index] : vector<4xf32>
  return
}

// -----

func.func @broken(%v: vector<3xf32>) {
  // error: needs an even extent
  %0:2 = vector.deinterleave %v : vector<3xf32> -> vector<1xf32>
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: must have a result of type vector<2xf32>
  %0:2 = vector.deinterleave %v : vector<4xf32> -> vector<1xf32>
  return
}
