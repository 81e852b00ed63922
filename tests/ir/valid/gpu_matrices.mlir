!A = !gpu.mma_matrix<16x16xf16, "AOp">
!B = !gpu.mma_matrix<16x16xf16, "BOp">
!C = !gpu.mma_matrix<16x16xf16, "COp">
!Wide = !gpu.mma_matrix<16x16xf32, "COp">
!Sums = !gpu.mma_matrix<32x8xi32, "COp">

func.func private @printMemrefF32(%buffer : memref<*xf32>)

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %half = arith.constant 0.5 : f16
  %input = memref.alloc() : memref<16x16xf16>
  %output = memref.alloc() : memref<16x16xf32>
  %any = memref.cast %output : memref<16x16xf32> to memref<*xf32>
  gpu.host_register %any : memref<*xf32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %a = gpu.subgroup_mma_load_matrix %input[%c0, %c0]
      {leadDimension = 16 : index, operand = "AOp", transpose} : memref<16x16xf16> -> !A
    %b = gpu.subgroup_mma_load_matrix %input[%c0, %c0] {leadDimension = 16 : index}
      : memref<16x16xf16> -> !B
    %c = gpu.subgroup_mma_constant_matrix %half : !C
    %d = gpu.subgroup_mma_compute %a, %b, %c {a_transpose} : !A, !B -> !C
    %wide = gpu.subgroup_mma_elementwise extf %d : (!C) -> !Wide
    gpu.subgroup_mma_store_matrix %wide, %output[%c0, %c0] {leadDimension = 16 : index, transpose}
      : !Wide, memref<16x16xf32>
    gpu.terminator
  }
  call @printMemrefF32(%any) : (memref<*xf32>) -> ()
  return
}

// Memory knows no signs: the matrix's type gives them.
func.func @bytes(%m: memref<?xi8, 3>, %packed: memref<32xvector<4xi8>>, %n: index, %zero: i32,
                 %one: si8) -> !Sums {
  %a = gpu.subgroup_mma_load_matrix %m[%n] {leadDimension = 16 : index}
    : memref<?xi8, 3> -> !gpu.mma_matrix<32x16xsi8, "AOp">
  %b = gpu.subgroup_mma_load_matrix %packed[%n] {leadDimension = 2 : index}
    : memref<32xvector<4xi8>> -> !gpu.mma_matrix<16x8xui8, "BOp">
  %ones = gpu.subgroup_mma_constant_matrix %one : !gpu.mma_matrix<16x8xsi8, "BOp">
  %c = gpu.subgroup_mma_constant_matrix %zero : !Sums
  %d = gpu.subgroup_mma_compute %a, %b, %c {b_transpose}
    : !gpu.mma_matrix<32x16xsi8, "AOp">, !gpu.mma_matrix<16x8xui8, "BOp"> -> !Sums
  return %d : !Sums
}

func.func @elementwise(%c: !C, %sums: !Sums) {
  %addf = gpu.subgroup_mma_elementwise addf %c, %c : (!C, !C) -> !C
  %subf = gpu.subgroup_mma_elementwise subf %c, %c : (!C, !C) -> !C
  %mulf = gpu.subgroup_mma_elementwise mulf %c, %c : (!C, !C) -> !C
  %divf = gpu.subgroup_mma_elementwise divf %c, %c : (!C, !C) -> !C
  %minf = gpu.subgroup_mma_elementwise minf %c, %c : (!C, !C) -> !C
  %maxf = gpu.subgroup_mma_elementwise maxf %c, %c : (!C, !C) -> !C
  %addi = gpu.subgroup_mma_elementwise addi %sums, %sums : (!Sums, !Sums) -> !Sums
  %subi = gpu.subgroup_mma_elementwise subi %sums, %sums : (!Sums, !Sums) -> !Sums
  %muli = gpu.subgroup_mma_elementwise muli %sums, %sums : (!Sums, !Sums) -> !Sums
  %divs = gpu.subgroup_mma_elementwise divs %sums, %sums : (!Sums, !Sums) -> !Sums
  %divu = gpu.subgroup_mma_elementwise divu %sums, %sums : (!Sums, !Sums) -> !Sums
  %negatef = gpu.subgroup_mma_elementwise negatef %c : (!C) -> !C
  %negates = gpu.subgroup_mma_elementwise negates %sums : (!Sums) -> !Sums
  return
}

func.func @slots(%x: f16, %n: i32, %slot: index) {
  %a = gpu.subgroup_mma_constant_matrix %x : !A
  %sums = gpu.subgroup_mma_constant_matrix %n : !Sums
  %half = gpu.subgroup_mma_extract_thread_local %a[%slot] : !A -> f16
  %sum = gpu.subgroup_mma_extract_thread_local %sums[%slot] : !Sums -> i32
  %changed = gpu.subgroup_mma_insert_thread_local %half, %a[%slot] : f16, !A -> !A
  return
}
