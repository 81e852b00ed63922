// With x[i, j] = i, an element of x times its transpose, plus a half, is 16 * i * j + 0.5.
!A = !gpu.mma_matrix<16x16xf16, "AOp">
!B = !gpu.mma_matrix<16x16xf16, "BOp">
!C = !gpu.mma_matrix<16x16xf32, "COp">
!Corner = memref<2x3xf32, strided<[16, 2], offset: 17>>

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %x = memref.alloc() : memref<16x16xf16>
  %y = memref.alloc() : memref<16x16xf32>
  scf.for %i = %c0 to %c16 step %c1 {
    %n = arith.index_cast %i : index to i16
    %item = arith.sitofp %n : i16 to f16
    %row = vector.splat %item : vector<16xf16>
    vector.store %row, %x[%i, %c0] : memref<16x16xf16>, vector<16xf16>
  }
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %a = gpu.subgroup_mma_load_matrix %x[%c0, %c0] {leadDimension = 16 : index}
        : memref<16x16xf16> -> !A
    %b = gpu.subgroup_mma_load_matrix %x[%c0, %c0] {leadDimension = 16 : index, transpose}
        : memref<16x16xf16> -> !B
    %half = arith.constant 0.5 : f32
    %c = gpu.subgroup_mma_constant_matrix %half : !C
    %d = gpu.subgroup_mma_compute %a, %b, %c {b_transpose} : !A, !B -> !C
    gpu.subgroup_mma_store_matrix %d, %y[%c0, %c0] {leadDimension = 16 : index}
        : !C, memref<16x16xf32>
    gpu.terminator
  }
  %corner = memref.subview %y[1, 1] [2, 3] [1, 2] : memref<16x16xf32> to !Corner
  %any = memref.cast %corner : !Corner to memref<*xf32>
  // prints: Unranked Memref base@ = ADDRESS rank = 2 offset = 17 sizes = [2, 3] strides = [16, 2] data =
  // prints: [[16.5,   48.5,   80.5],
  // prints:  [32.5,   96.5,   160.5]]
  call @printMemrefF32(%any) : (memref<*xf32>) -> ()
  return
}

func.func private @printMemrefF32(memref<*xf32>)
