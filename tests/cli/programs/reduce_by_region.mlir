// The greatest of x * y + z over a block of 7 x 3 x 2, by a region with branches.
func.func @main() -> f32 {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c7 = arith.constant 7 : index
  %result = memref.alloca() : memref<f32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c7, %sy = %c3, %sz = %c2) {
    %area = arith.muli %tx, %ty : index
    %score = arith.addi %area, %tz : index
    %narrow = arith.index_cast %score : index to i32
    %x = arith.sitofp %narrow : i32 to f32
    %best = gpu.all_reduce %x uniform {
    ^compare(%a: f32, %b: f32):
      %keeps = arith.cmpf oge, %a, %b : f32
      cf.cond_br %keeps, ^first, ^second
    ^first:
      gpu.yield %a : f32
    ^second:
      "gpu.yield"(%b) : (f32) -> ()
    } : (f32) -> (f32)
    memref.store %best, %result[] : memref<f32>
    gpu.terminator
  }
  %found = memref.load %result[] : memref<f32>
  // prints: 1.300000e+01
  return %found : f32
}
