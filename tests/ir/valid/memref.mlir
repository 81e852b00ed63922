memref.global "private" constant @table : memref<2x2xi32> = dense<[[1, 2], [3, 4]]> {alignment = 64 : i64}
memref.global @filled : memref<8xf16> = dense<0.5>
memref.global @scalar : memref<f32> = dense<1.0>
memref.global "private" @scratch : memref<4xvector<2xf32>, 3> = uninitialized
memref.global "private" @external : memref<4xindex>

func.func @buffers(%n: index, %x: f32) {
  %fixed = memref.alloc() {alignment = 32 : i64} : memref<4x8xf32>
  %sized = memref.alloca(%n, %n) : memref<?x?xf32>
  %empty = memref.alloc() : memref<0xf32, #gpu.address_space<global>>
  %table = memref.get_global @table : memref<2x2xi32>
  %any = memref.cast %fixed : memref<4x8xf32> to memref<*xf32>
  %loose = memref.cast %fixed : memref<4x8xf32> to memref<?x8xf32, strided<[?, 1], offset: ?>>
  %extent = memref.dim %any, %n : memref<*xf32>
  memref.copy %fixed, %sized : memref<4x8xf32> to memref<?x?xf32>
  %bytes = memref.alloc() : memref<256xi8>
  %view = memref.view %bytes[%n][%n] : memref<256xi8> to memref<?x4xf32>
  memref.dealloc %fixed : memref<4x8xf32>
  return
}

func.func @items(%m: memref<4x8xf32>, %cell: memref<i32>, %n: index, %x: f32, %a: i32) {
  %0 = memref.load %m[%n, %n] {nontemporal = true} : memref<4x8xf32>
  memref.store %a, %cell[] : memref<i32>
  memref.prefetch %m[%n, %n], read, locality<3>, data : memref<4x8xf32>
  memref.prefetch %m[%n, %n], write, locality<0>, instr : memref<4x8xf32>
  %1 = memref.generic_atomic_rmw %m[%n, %n] : memref<4x8xf32> {
  ^body(%old: f32):
    %new = arith.mulf %old, %x : f32
    memref.atomic_yield %new : f32
  }
  return
}

func.func @orderings(%cell: memref<i32>, %a: i32) {
  %0 = memref.atomic_rmw addi %a, %cell[] {wf.ordering = "relaxed"} : (i32, memref<i32>) -> i32
  %1 = memref.generic_atomic_rmw %cell[] : memref<i32> {
  ^body(%old: i32):
    memref.atomic_yield %old : i32
  } {wf.ordering = "acquire"}
  return
}

// The generic form holds each of these kinds as a number.
func.func @atomics(%floats: memref<f32>, %integers: memref<i32>, %x: f32, %a: i32) {
  %addf = memref.atomic_rmw addf %x, %floats[] : (f32, memref<f32>) -> f32
  %assign = memref.atomic_rmw assign %x, %floats[] : (f32, memref<f32>) -> f32
  %maximumf = memref.atomic_rmw maximumf %x, %floats[] : (f32, memref<f32>) -> f32
  %maxnumf = memref.atomic_rmw maxnumf %x, %floats[] : (f32, memref<f32>) -> f32
  %minimumf = memref.atomic_rmw minimumf %x, %floats[] : (f32, memref<f32>) -> f32
  %minnumf = memref.atomic_rmw minnumf %x, %floats[] : (f32, memref<f32>) -> f32
  %mulf = memref.atomic_rmw mulf %x, %floats[] : (f32, memref<f32>) -> f32
  %addi = memref.atomic_rmw addi %a, %integers[] : (i32, memref<i32>) -> i32
  %andi = memref.atomic_rmw andi %a, %integers[] : (i32, memref<i32>) -> i32
  %maxs = memref.atomic_rmw maxs %a, %integers[] : (i32, memref<i32>) -> i32
  %maxu = memref.atomic_rmw maxu %a, %integers[] : (i32, memref<i32>) -> i32
  %mins = memref.atomic_rmw mins %a, %integers[] : (i32, memref<i32>) -> i32
  %minu = memref.atomic_rmw minu %a, %integers[] : (i32, memref<i32>) -> i32
  %muli = memref.atomic_rmw muli %a, %integers[] : (i32, memref<i32>) -> i32
  %ori = memref.atomic_rmw ori %a, %integers[] : (i32, memref<i32>) -> i32
  %xori = memref.atomic_rmw xori %a, %integers[] : (i32, memref<i32>) -> i32
  return
}
