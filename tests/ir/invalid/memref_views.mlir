func.func @broken(%m: memref<4x6xf32>) {
  // error: must have a result of type memref<f32>, index
  %0:2 = memref.extract_strided_metadata %m : memref<4x6xf32> -> memref<f32>, index
  return
}

// -----

func.func @broken(%m: memref<4x6xf32>) {
  // error: must keep the element type and the memory space
  %0 = memref.reinterpret_cast %m to offset: [0], sizes: [4], strides: [1] : memref<4x6xf32> to memref<4xf64>
  return
}

// -----

func.func @broken(%m: memref<4x6xf32>) {
  // error: needs 1 offsets, 1 sizes and 1 strides
  %0 = memref.reinterpret_cast %m to offset: [0], sizes: [4, 6], strides: [1] : memref<4x6xf32> to memref<4xf32>
  return
}

// -----

func.func @broken(%m: memref<4x6xf32>) {
  // error: needs one operand for each dynamic number
  %0 = memref.reinterpret_cast %m to offset: [0], sizes: [-9223372036854775808], strides: [1] : memref<4x6xf32> to memref<?xf32>
  return
}

// -----

func.func @broken(%m: memref<4x6xf32>) {
  // error: takes no negative offset or size
  %0 = memref.reinterpret_cast %m to offset: [0], sizes: [-4], strides: [1] : memref<4x6xf32> to memref<?xf32>
  return
}

// -----

func.func @broken(%m: memref<4x6xf32>) {
  // error: needs a result type with its offset, sizes and strides
  %0 = memref.reinterpret_cast %m to offset: [2], sizes: [4], strides: [1] : memref<4x6xf32> to memref<4xf32>
  return
}

// -----

func.func @broken(%m: memref<4x6xf32>) {
  // error: needs 2 offsets, 2 sizes and 2 strides
  %0 = memref.subview %m[0] [4] [1] : memref<4x6xf32> to memref<4xf32>
  return
}

// -----

func.func @broken(%m: memref<4x6xf32>) {
  // error: must give memref<2x3xf32, strided<[6, 1], offset: 7>>
  %0 = memref.subview %m[1, 1] [2, 3] [1, 1] : memref<4x6xf32> to memref<2x3xf32>
  return
}

// -----

func.func @broken(%m: memref<4x6xf32>) {
  // error: without some dimensions of extent 1
  %0 = memref.subview %m[0, 0] [2, 3] [1, 1] : memref<4x6xf32> to memref<3xf32>
  return
}

// -----

func.func @broken(%m: memref<4x6xf32>) {
  // error: reaches outside its source
  %0 = memref.subview %m[0, 0] [1, 4] [1, 2] : memref<4x6xf32> to memref<4xf32, strided<[2]>>
  return
}

// -----

func.func @broken(%m: memref<4x6xf32>) {
  // error: must keep the element type
  %0 = memref.collapse_shape %m [[0, 1]] : memref<4x6xf32> into memref<24xi32>
  return
}

// -----

func.func @broken(%m: memref<4x6xf32>) {
  // error: list each dimension once, in order
  %0 = memref.collapse_shape %m [[1, 0]] : memref<4x6xf32> into memref<24xf32>
  return
}

// -----

func.func @broken(%m: memref<4x6xf32>) {
  // error: must be a list of lists of dimensions
  %0 = memref.collapse_shape %m [0, 1] : memref<4x6xf32> into memref<24xf32>
  return
}

// -----

func.func @broken(%m: memref<4x6xf32>) {
  // error: its group's product
  %0 = memref.collapse_shape %m [[0, 1]] : memref<4x6xf32> into memref<20xf32>
  return
}

// -----

func.func @broken(%m: memref<4x6xf32>) {
  // error: must give a memref with no layout
  %0 = memref.collapse_shape %m [[0, 1]] : memref<4x6xf32> into memref<24xf32, strided<[2]>>
  return
}

// -----

func.func @broken(%gaps: memref<4x6xf32, strided<[8, 1]>>) {
  // error: gaps between them
  %0 = memref.collapse_shape %gaps [[0, 1]] : memref<4x6xf32, strided<[8, 1]>> into memref<24xf32, strided<[1]>>
  return
}

// -----

func.func @broken(%row: memref<8xf32>) {
  // error: its group's product
  %0 = memref.expand_shape %row [[0, 1]] output_shape [3, 3] : memref<8xf32> into memref<3x3xf32>
  return
}

// -----

func.func @broken(%row: memref<8xf32>) {
  // error: needs an output_shape like its result's
  %0 = memref.expand_shape %row [[0, 1]] output_shape [4, 2] : memref<8xf32> into memref<2x4xf32>
  return
}

// -----

func.func @broken(%gaps: memref<4x6xf32, strided<[8, 1]>>) {
  // error: must give a memref with strided<[8, 3, 1]>
  %0 = memref.expand_shape %gaps [[0], [1, 2]] output_shape [4, 2, 3] : memref<4x6xf32, strided<[8, 1]>> into memref<4x2x3xf32>
  return
}

// -----

func.func @broken(%row: memref<8xf32>) {
  // error: may change only the memory space
  %0 = memref.memory_space_cast %row : memref<8xf32> to memref<?xf32, 1>
  return
}

// -----

func.func @broken(%row: memref<8xf32>) {
  // error: power of two
  %0 = memref.assume_alignment %row, 12 : memref<8xf32>
  return
}

// -----

func.func @broken(%row: memref<8xf32>) {
  // error: must have a result of type memref<8xf32>
  %0 = "memref.assume_alignment"(%row) {alignment = 4 : i32} : (memref<8xf32>) -> memref<?xf32>
  return
}
