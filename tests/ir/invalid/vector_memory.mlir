func.func @broken(%n: index, %row: memref<8xf32>, %z: vector<f32>, %zmask: vector<i1>) {
  // error: needs a vector and a memref that have dimensions
  vector.maskedstore %row[%n], %zmask, %z : memref<8xf32>, vector<i1>, vector<f32>
  return
}

// -----

func.func @broken(%n: index, %row: memref<8xf32>, %mask: vector<4xi1>, %doubles: vector<4xf64>) {
  // error: needs a vector of the element type
  vector.maskedstore %row[%n], %mask, %doubles : memref<8xf32>, vector<4xi1>, vector<4xf64>
  return
}

// -----

func.func @broken(%n: index, %row: memref<8xf32>, %v: vector<4xf32>, %grid: vector<4x6xi1>) {
  // error: needs a mask of type vector<4xi1>
  vector.maskedstore %row[%n], %grid, %v : memref<8xf32>, vector<4x6xi1>, vector<4xf32>
  return
}

// -----

func.func @broken(%n: index, %row: memref<8xf32>, %v: vector<4xf32>, %mask: vector<4xi1>) {
  // error: must have a result of type vector<4xf32>
  %0 = vector.maskedload %row[%n], %mask, %v : memref<8xf32>, vector<4xi1>, vector<4xf32> into vector<4x6xf32>
  return
}

// -----

func.func @broken(%n: index, %row: memref<8xf32>, %w: vector<4x6xf32>, %grid: vector<4x6xi1>) {
  // MLIR accepts: it fails only when it lowers the op
  // error: has more dimensions than its memref
  vector.maskedstore %row[%n], %grid, %w : memref<8xf32>, vector<4x6xi1>, vector<4x6xf32>
  return
}

// -----

func.func @broken(%n: index, %m: memref<4x6xf32>, %w: vector<4x6xf32>, %grid: vector<4x6xi1>) {
  // MLIR accepts: it fails only when it lowers the op
  // error: needs a 1-D vector
  vector.compressstore %m[%n, %n], %grid, %w : memref<4x6xf32>, vector<4x6xi1>, vector<4x6xf32>
  return
}

// -----

func.func @broken(%n: index, %row: memref<8xf32>, %v: vector<4xf32>, %mask: vector<4xi1>) {
  // error: needs an integer offset for each element
  vector.scatter %row[%n] [%v], %mask, %v : memref<8xf32>, vector<4xf32>, vector<4xi1>, vector<4xf32>
  return
}

// -----

func.func @broken(%n: index, %x: f32, %row: memref<8xf32>) {
  // error: has more dimensions than its memref
  %0 = vector.transfer_read %row[%n], %x : memref<8xf32>, vector<4x6xf32>
  return
}

// -----

func.func @broken(%n: index, %x: f32, %m: memref<4x6xf32>) {
  // error: needs a map from 2 dimensions to 1
  %0 = vector.transfer_read %m[%n, %n], %x {permutation_map = affine_map<(i, j) -> (i + j)>} : memref<4x6xf32>, vector<4xf32>
  return
}

// -----

func.func @broken(%n: index, %x: f32, %m: memref<4x6xf32>) {
  // error: needs a map from 2 dimensions to 2
  %0 = vector.transfer_read %m[%n, %n], %x {permutation_map = affine_map<(i, j) -> (i, i)>} : memref<4x6xf32>, vector<4x6xf32>
  return
}

// -----

func.func @broken(%n: index, %row: memref<8xf32>, %ints: vector<4xi32>) {
  // MLIR accepts: it casts the bits
  // error: needs a memref of the vector's scalars
  vector.transfer_write %ints, %row[%n] : vector<4xi32>, memref<8xf32>
  return
}

// -----

func.func @broken(%n: index, %row: memref<8xf32>, %v: vector<4xf32>, %grid: vector<4x6xi1>) {
  // error: needs a mask of type vector<4xi1>
  vector.transfer_write %v, %row[%n], %grid : vector<4xf32>, memref<8xf32>
  return
}

// -----

func.func @broken(%n: index, %row: memref<8xf32>, %v: vector<4xf32>) {
  // error: needs one entry of in_bounds
  vector.transfer_write %v, %row[%n] {in_bounds = [true, true]} : vector<4xf32>, memref<8xf32>
  return
}

// -----

func.func @broken(%n: index, %d: f64, %row: memref<8xf32>) {
  // error: needs padding of the element type
  %0 = vector.transfer_read %row[%n], %d : memref<8xf32>, vector<4xf32>
  return
}

// -----

func.func @broken(%n: index, %row: memref<8xf32>, %v: vector<4xf32>) {
  // error: cannot write several elements to one place
  vector.transfer_write %v, %row[%n] {permutation_map = affine_map<(i) -> (0)>} : vector<4xf32>, memref<8xf32>
  return
}

// -----

func.func @broken(%dyn: memref<?xf32>) {
  // error: needs contiguous memrefs of static shape
  %0 = vector.type_cast %dyn : memref<?xf32> to memref<vector<4xf32>>
  return
}

// -----

func.func @broken(%row: memref<8xf32>) {
  // error: must keep the whole shape
  %0 = vector.type_cast %row : memref<8xf32> to memref<vector<4xf32>>
  return
}
