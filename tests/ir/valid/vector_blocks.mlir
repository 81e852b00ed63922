func.func @values(%n: index, %x: f32, %v: vector<4xf32>, %w: vector<4x6xf32>, %k: vector<4xi4>) {
  %corner = vector.constant_mask [2, 3] : vector<4x6xi1>
  %point = vector.create_mask %n : vector<i1>
  %steps = vector.step : vector<4xindex>
  %fused = vector.fma %v, %v, %v : vector<4xf32>
  %parts:4 = vector.to_elements %v : vector<4xf32>
  %rows = vector.extract_strided_slice %w {offsets = [1], sizes = [2], strides = [1]}
      : vector<4x6xf32> to vector<2x6xf32>
  %patched = vector.insert_strided_slice %v, %w {offsets = [1, 1], strides = [1]}
      : vector<4xf32> into vector<4x6xf32>
  %zipped = vector.interleave %v, %v : vector<4xf32> -> vector<8xf32>
  %table = vector.outerproduct %v, %v : vector<4xf32>, vector<4xf32>
  %scaled = vector.outerproduct %v, %x, %v {kind = #vector.kind<mul>} : vector<4xf32>, f32
  %signed = builtin.unrealized_conversion_cast %k : vector<4xi4> to vector<4xsi4>
  return
}

func.func @transfers(%m: memref<4x6xf32>, %n: index, %x: f32, %mask: vector<4xi1>) {
  %row = vector.transfer_read %m[%n, %n], %x, %mask {in_bounds = [true]}
      : memref<4x6xf32>, vector<4xf32>
  %columns = vector.transfer_read %m[%n, %n], %x, %mask
      {permutation_map = affine_map<(i, j) -> (0, i)>} : memref<4x6xf32>, vector<6x4xf32>
  %item = vector.transfer_read %m[%n, %n], %x : memref<4x6xf32>, vector<f32>
  vector.transfer_write %row, %m[%n, %n], %mask : vector<4xf32>, memref<4x6xf32>
  vector.transfer_write %columns, %m[%n, %n] {permutation_map = affine_map<(i, j) -> (j, i)>}
      : vector<6x4xf32>, memref<4x6xf32>
  return
}

func.func @masked(%m: memref<?xf32>, %n: index, %mask: vector<4xi1>, %v: vector<4xf32>,
                  %at: vector<4xi32>) {
  %a = vector.maskedload %m[%n], %mask, %v {alignment = 4}
      : memref<?xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %m[%n], %mask, %v : memref<?xf32>, vector<4xi1>, vector<4xf32>
  %b = vector.expandload %m[%n], %mask, %v
      : memref<?xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.compressstore %m[%n], %mask, %v : memref<?xf32>, vector<4xi1>, vector<4xf32>
  %c = vector.gather %m[%n] [%at], %mask, %v
      : memref<?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %m[%n] [%at], %mask, %v
      : memref<?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  return
}
