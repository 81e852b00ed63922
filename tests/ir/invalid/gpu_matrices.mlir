// MLIR accepts: it does not count the indices.
!A = !gpu.mma_matrix<16x16xf16, "AOp">
func.func @broken(%mh: memref<256xf16>) {
  // error: needs one index for each dimension
  %0 = gpu.subgroup_mma_load_matrix %mh[] {leadDimension = 16 : index} : memref<256xf16> -> !A
  return
}

// -----

!A = !gpu.mma_matrix<16x16xf16, "AOp">
func.func @broken(%n: index, %mh: memref<256xf16>) {
  // error: needs the attribute 'leadDimension'
  %0 = gpu.subgroup_mma_load_matrix %mh[%n] : memref<256xf16> -> !A
  return
}

// -----

// MLIR accepts: it does not compare the element types.
!A = !gpu.mma_matrix<16x16xf16, "AOp">
func.func @broken(%n: index, %m: memref<4xf32>) {
  // error: needs a memref of f16, or of 1-D vectors of it
  %0 = gpu.subgroup_mma_load_matrix %m[%n] {leadDimension = 16 : index} : memref<4xf32> -> !A
  return
}

// -----

!C32 = !gpu.mma_matrix<16x16xf32, "COp">
func.func @broken(%n: index, %spread: memref<4xf32, strided<[2]>>) {
  // error: needs a last stride of 1
  %0 = gpu.subgroup_mma_load_matrix %spread[%n] {leadDimension = 16 : index}
      : memref<4xf32, strided<[2]>> -> !C32
  return
}

// -----

// MLIR accepts: it does not check the memory space.
!A = !gpu.mma_matrix<16x16xf16, "AOp">
func.func @broken(%n: index) {
  %own = memref.alloca() : memref<256xf16, 5>
  // error: needs global or shared memory
  %0 = gpu.subgroup_mma_load_matrix %own[%n] {leadDimension = 16 : index} : memref<256xf16, 5> -> !A
  return
}

// -----

// MLIR accepts: it does not check the lead dimension.
!C = !gpu.mma_matrix<16x16xf16, "COp">
func.func @broken(%n: index, %mh: memref<256xf16>, %c: !C) {
  // error: needs a lead dimension that is not negative
  gpu.subgroup_mma_store_matrix %c, %mh[%n] {leadDimension = -16 : index} : !C, memref<256xf16>
  return
}

// -----

!A = !gpu.mma_matrix<16x16xf16, "AOp">
func.func @broken(%n: index, %mh: memref<256xf16>, %a: !A) {
  // error: stores only a COp matrix
  gpu.subgroup_mma_store_matrix %a, %mh[%n] {leadDimension = 16 : index} : !A, memref<256xf16>
  return
}

// -----

!C = !gpu.mma_matrix<16x16xf16, "COp">
func.func @broken(%f: f32) {
  // error: needs a value of its element type, f16
  %0 = gpu.subgroup_mma_constant_matrix %f : !C
  return
}

// -----

!A = !gpu.mma_matrix<16x16xf16, "AOp">
!B = !gpu.mma_matrix<16x16xf16, "BOp">
!C = !gpu.mma_matrix<16x16xf16, "COp">
func.func @broken(%a: !A, %b: !B, %c: !C) {
  // error: needs operands in the roles AOp, BOp and COp
  %0 = gpu.subgroup_mma_compute %b, %a, %c : !B, !A -> !C
  return
}

// -----

!A = !gpu.mma_matrix<16x16xf16, "AOp">
!C = !gpu.mma_matrix<16x16xf16, "COp">
!B8 = !gpu.mma_matrix<8x16xf16, "BOp">
func.func @broken(%a: !A, %c: !C, %b8: !B8) {
  // error: needs shapes MxK, KxN and MxN
  %0 = gpu.subgroup_mma_compute %a, %b8, %c : !A, !B8 -> !C
  return
}

// -----

// MLIR accepts: it does not check the pairing of types.
!A = !gpu.mma_matrix<16x16xf16, "AOp">
!B = !gpu.mma_matrix<16x16xf16, "BOp">
!CI = !gpu.mma_matrix<16x16xi32, "COp">
func.func @broken(%a: !A, %b: !B, %ci: !CI) {
  // error: cannot add a product of f16, f16 to i32
  %0 = gpu.subgroup_mma_compute %a, %b, %ci : !A, !B -> !CI
  return
}

// -----

!A = !gpu.mma_matrix<16x16xf16, "AOp">
!B = !gpu.mma_matrix<16x16xf16, "BOp">
!C32 = !gpu.mma_matrix<16x16xf32, "COp">
func.func @broken(%a: !A, %b: !B, %c: !gpu.mma_matrix<16x16xf16, "COp">) {
  // error: must have a result of type !gpu.mma_matrix<16x16xf16, "COp">
  %0 = gpu.subgroup_mma_compute %a, %b, %c : !A, !B -> !C32
  return
}

// -----

// MLIR accepts: it does not count the operands.
!C = !gpu.mma_matrix<16x16xf16, "COp">
func.func @broken(%c: !C) {
  // error: takes 2 operands for 'addf'
  %0 = gpu.subgroup_mma_elementwise addf %c : (!C) -> !C
  return
}

// -----

// MLIR accepts: its check compares nothing.
!C = !gpu.mma_matrix<16x16xf16, "COp">
!C32 = !gpu.mma_matrix<16x16xf32, "COp">
func.func @broken(%c: !C, %c32: !C32) {
  // error: needs operands of one type
  %0 = gpu.subgroup_mma_elementwise addf %c, %c32 : (!C, !C32) -> !C
  return
}

// -----

// MLIR accepts: it does not check the kind against the type.
!C = !gpu.mma_matrix<16x16xf16, "COp">
func.func @broken(%c: !C) {
  // error: has no kind 'addi' for f16
  %0 = gpu.subgroup_mma_elementwise addi %c, %c : (!C, !C) -> !C
  return
}

// -----

// MLIR accepts: it does not check the result.
!C = !gpu.mma_matrix<16x16xf16, "COp">
!C32 = !gpu.mma_matrix<16x16xf32, "COp">
func.func @broken(%c: !C) {
  // error: must have a result of type !gpu.mma_matrix<16x16xf16, "COp">
  %0 = gpu.subgroup_mma_elementwise negatef %c : (!C) -> !C32
  return
}

// -----

// MLIR accepts: it does not check the result.
!C = !gpu.mma_matrix<16x16xf16, "COp">
!C8 = !gpu.mma_matrix<8x16xf32, "COp">
func.func @broken(%c: !C) {
  // error: must widen the elements and change nothing else
  %0 = gpu.subgroup_mma_elementwise extf %c : (!C) -> !C8
  return
}

// -----

!A = !gpu.mma_matrix<16x16xf16, "AOp">
func.func @broken(%n: index, %m: memref<256xvector<f16>>) {
  // error: needs a memref of f16, or of 1-D vectors of it
  %0 = gpu.subgroup_mma_load_matrix %m[%n] {leadDimension = 16 : index} : memref<256xvector<f16>> -> !A
  return
}

// -----

// MLIR accepts: it does not count the indices.
!C = !gpu.mma_matrix<16x16xf16, "COp">
func.func @broken(%c: !C, %n: index) {
  // error: needs one index, which counts a lane's elements
  %0 = gpu.subgroup_mma_extract_thread_local %c[%n, %n] : !C -> f16
  return
}

// -----

!C = !gpu.mma_matrix<16x16xf16, "COp">
func.func @broken(%c: !C, %n: index) {
  // error: must have a result of type f16
  %0 = gpu.subgroup_mma_extract_thread_local %c[%n] : !C -> f32
  return
}

// -----

!A = !gpu.mma_matrix<16x16xsi8, "AOp">
func.func @broken(%a: !A, %n: index) {
  // error: needs elements of a float or i32
  %0 = gpu.subgroup_mma_extract_thread_local %a[%n] : !A -> si8
  return
}

// -----

!C = !gpu.mma_matrix<16x16xf16, "COp">
func.func @broken(%c: !C, %n: index, %x: f32) {
  // error: needs a value of its element type, f16
  %0 = gpu.subgroup_mma_insert_thread_local %x, %c[%n] : f32, !C -> !C
  return
}

// -----

// MLIR accepts: it does not check the result.
!C = !gpu.mma_matrix<16x16xf16, "COp">
!C32 = !gpu.mma_matrix<16x16xf32, "COp">
func.func @broken(%c: !C, %n: index, %x: f16) {
  // error: must have a result of type !gpu.mma_matrix<16x16xf16, "COp">
  %0 = gpu.subgroup_mma_insert_thread_local %x, %c[%n] : f16, !C -> !C32
  return
}
