// Each lane takes the square from two lanes up, or 99 where there is none.
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %taken = memref.alloc(%c6) : memref<?xi64>
  %count = memref.dim %taken, %c0 : memref<?xi64>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %count, %sy = %c1, %sz = %c1) {
    %lane = arith.index_cast %tx : index to i64
    %square = arith.muli %lane, %lane : i64
    %two = arith.constant 2 : i32
    %width = arith.index_cast %sx : index to i32
    %other, %valid = gpu.shuffle down %square, %two, %width : i64
    %none = arith.constant 99 : i64
    cf.cond_br %valid, ^store(%other : i64), ^store(%none : i64)
  ^store(%value: i64):
    memref.store %value, %taken[%tx] : memref<?xi64>
    gpu.terminator
  }
  // prints: Memref base@ = ADDRESS rank = 1 offset = 0 sizes = [6] strides = [1] data =
  // prints: [4,  9,  16,  25,  99,  99]
  call @printMemref1dI64(%taken) : (memref<?xi64>) -> ()
  memref.dealloc %taken : memref<?xi64>
  return
}

func.func private @printMemref1dI64(memref<?xi64>) attributes {llvm.emit_c_interface}
