// Each workgroup reduces one row, by several kinds.
memref.global "private" constant @rows : memref<2x5xi32> =
    dense<[[7, -3, 12, 5, 1], [6, 14, 22, 30, 38]]>

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c5 = arith.constant 5 : index
  %rows = memref.get_global @rows : memref<2x5xi32>
  %results = memref.alloc() : memref<2x4xi32>
  %any = memref.cast %results : memref<2x4xi32> to memref<*xi32>
  gpu.host_register %any : memref<*xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c2, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c5, %sy = %c1, %sz = %c1) {
    %x = memref.load %rows[%bx, %tx] : memref<2x5xi32>
    %sum = gpu.all_reduce add %x uniform {} : (i32) -> (i32)
    %least = gpu.all_reduce minsi %x uniform {} : (i32) -> (i32)
    %most = gpu.all_reduce maxui %x uniform {} : (i32) -> (i32)
    %common = "gpu.all_reduce"(%x) ({}) {op = "and"} : (i32) -> (i32)
    memref.store %sum, %results[%bx, %c0] : memref<2x4xi32>
    memref.store %least, %results[%bx, %c1] : memref<2x4xi32>
    memref.store %most, %results[%bx, %c2] : memref<2x4xi32>
    memref.store %common, %results[%bx, %c3] : memref<2x4xi32>
    gpu.terminator
  }
  // prints: Unranked Memref base@ = ADDRESS rank = 2 offset = 0 sizes = [2, 4] strides = [4, 1] data =
  // prints: [[22,   -3,   -3,   0],
  // prints:  [110,   6,   38,   6]]
  call @printMemrefI32(%any) : (memref<*xi32>) -> ()
  return
}

func.func private @printMemrefI32(memref<*xi32>)
