// MLIR accepts: no target has it.
// error: the type 'f128' is not supported
func.func private @declared(f128)

// -----

// MLIR accepts: it is past a limit.
// error: i128 is outside the limit of 1 to 64 bits
func.func private @declared(i128)

// -----

// MLIR accepts: it is past a limit.
// error: i0 is outside the limit of 1 to 64 bits
func.func private @declared(i0)

// -----

// MLIR accepts: it is past a limit.
// error: a type has 17 dimensions, and the limit is 16
func.func private @declared(vector<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>)

// -----

// MLIR accepts: it is past a limit.
// error: more elements than the limit of 65536
func.func private @declared(vector<256x257xf32>)

// -----

// error: needs positive extents
func.func private @declared(vector<0xf32>)

// -----

// error: a vector needs a static shape
func.func private @declared(vector<?xf32>)

// -----

// MLIR accepts: no target has them.
// error: scalable vectors are not supported
func.func private @declared(vector<[4]xf32>)

// -----

// error: expected a scalar type, found vector<2xf32>
func.func private @declared(vector<2xvector<2xf32>>)

// -----

// MLIR accepts: buffers hold only numbers.
// error: expected a scalar or vector type, found memref<f32>
func.func private @declared(memref<2xmemref<f32>>)

// -----

// error: needs one stride for each dimension
func.func private @declared(memref<2x2xf32, strided<[1]>>)

// -----

// error: does not fit in 64 bits
func.func private @declared(memref<9223372036854775808xf32>)

// -----

// error: does not fit in 64 bits
#huge = dense<1> : tensor<9223372036854775808xi8>

// -----

// MLIR accepts: affine maps are not read.
// error: only a strided<...> layout and a memory space are supported
func.func private @declared(memref<2xf32, affine_map<(d0) -> (d0 * 2)>>)

// -----

// MLIR accepts: kernels work on buffers.
// error: values of type tensor<4xf32> are not supported
func.func @broken(%x: tensor<4xf32>) {
  return
}

// -----

// MLIR accepts: there are no indirect calls.
func.func private @source() -> (() -> ())
func.func @broken() {
  // error: values of type () -> () are not supported
  %0 = call @source() : () -> (() -> ())
  return
}

// -----

// error: a warp matrix needs exactly two dimensions
func.func private @declared(!gpu.mma_matrix<16xf16, "AOp">)

// -----

// error: a warp matrix needs one of the roles AOp, BOp, COp
func.func private @declared(!gpu.mma_matrix<16x16xf16, "DOp">)

// -----

// error: a warp matrix needs elements of
func.func private @declared(!gpu.mma_matrix<16x16xi16, "AOp">)

// -----

// error: MLIR has no warp matrices of bf16
func.func private @declared(!gpu.mma_matrix<16x16xbf16, "AOp">)
