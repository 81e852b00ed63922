func.func @layouts(%m: memref<4x6xf32>, %any: memref<*xf32>, %n: index) {
  %flat = memref.reinterpret_cast %any to offset: [%n], sizes: [4, %n], strides: [1, 2]
      : memref<*xf32> to memref<4x?xf32, strided<[1, 2], offset: ?>>
  %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %m
      : memref<4x6xf32> -> memref<f32>, index, index, index, index, index
  %row = memref.subview %m[1, %n] [1, 2] [1, 2]
      : memref<4x6xf32> to memref<2xf32, strided<[2], offset: ?>>
  %column = memref.subview %m[3, 2] [4, 1] [-1, 1]
      : memref<4x6xf32> to memref<4xf32, strided<[-6], offset: 20>>
  %rank = memref.rank %any : memref<*xf32>
  %far = memref.memory_space_cast %m : memref<4x6xf32> to memref<4x6xf32, 1>
  %aligned = memref.assume_alignment %m, 16 : memref<4x6xf32>
  %tile = vector.type_cast %m : memref<4x6xf32> to memref<vector<4x6xf32>>
  return
}

func.func @reshapes(%m: memref<?x?xf32>, %one: memref<1x1xf32>, %n: index,
                    %gaps: memref<4x2x3xf32, strided<[16, 6, 2], offset: 5>>) {
  %flat = memref.collapse_shape %m [[0, 1]] : memref<?x?xf32> into memref<?xf32>
  %cube = memref.expand_shape %m [[0, 1], [2]] output_shape [2, %n, %n]
      : memref<?x?xf32> into memref<2x?x?xf32>
  %item = memref.collapse_shape %one [] : memref<1x1xf32> into memref<f32>
  %back = memref.expand_shape %item [] output_shape [1] : memref<f32> into memref<1xf32>
  %rows = memref.collapse_shape %gaps [[0], [1, 2]]
      : memref<4x2x3xf32, strided<[16, 6, 2], offset: 5>>
      into memref<4x6xf32, strided<[16, 2], offset: 5>>
  return
}
