module attributes {gpu.container_module} {
  gpu.module @targeted [#nvvm.target<chip = "sm_90">] attributes {test.note} {
  }

  gpu.module @kernels {
    gpu.func @helper(%x: f32) -> f32 {
      gpu.return %x : f32
    }

    gpu.func @ids() kernel attributes {known_grid_size = array<i32: 2, 1, 1>} {
      %0 = gpu.thread_id x
      %1 = gpu.block_id y upper_bound 8
      %2 = gpu.block_dim z
      %3 = gpu.grid_dim x
      %4 = gpu.global_id y
      %5 = gpu.lane_id
      %6 = gpu.subgroup_id : index
      %7 = gpu.num_subgroups upper_bound 4 : index
      %8 = gpu.subgroup_size : index
      gpu.printf "no arguments\n"
      %bytes = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
      gpu.printf "thread %lld of %lld\n", %0, %2 : index, index
      gpu.return
    }

    gpu.func @work(%out: memref<?xf32> {llvm.noalias}, %x: f32)
        workgroup(%shared: memref<32xf32, #gpu.address_space<workgroup>>, %flag: memref<i1, 3>)
        private(%own: memref<2xf32, #gpu.address_space<private>>)
        kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
      cf.br ^done
    ^done:
      gpu.return
    }
  }

  func.func @launches(%n: index, %size: i32, %out: memref<?xf32>, %x: f32) {
    gpu.launch_func @kernels::@ids blocks in (%n, %n, %n) threads in (%n, %n, %n)
    gpu.launch_func @kernels::@work blocks in (%size, %size, %size) threads in (%size, %size, %size)
      : i32 dynamic_shared_memory_size %size args(%out : memref<?xf32>, %x : f32)
    %start = gpu.wait async
    %first = gpu.launch_func async [%start] @kernels::@ids blocks in (%n, %n, %n)
      threads in (%n, %n, %n)
    %second = gpu.launch async [%start, %first]
        blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
        threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n)
        dynamic_shared_memory_size %size module(@outlined) function(@body)
        workgroup(%shared: memref<32xf32, 3>) private(%own: memref<1xf32, 5>) {
      memref.store %x, %shared[%tx] : memref<32xf32, 3>
      gpu.terminator
    } {note}
    "gpu.launch"(%second, %n, %n, %n, %n, %n, %n) ({
    ^entry(%0: index, %1: index, %2: index, %3: index, %4: index, %5: index,
           %6: index, %7: index, %8: index, %9: index, %10: index, %11: index):
      gpu.terminator
    }) {operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0>}
      : (!gpu.async.token, index, index, index, index, index, index) -> ()
    gpu.wait [%second]
    gpu.wait
    return
  }

  func.func @memory(%host: memref<?xf32>, %any: memref<*xf32>, %n: index, %x: f32) {
    %start = gpu.wait async
    %device, %made = gpu.alloc async [%start] (%n) : memref<?xf32>
    %copied = gpu.memcpy async [%made] %device, %host : memref<?xf32>, memref<?xf32>
    %filled = gpu.memset async [%copied] %device, %x : memref<?xf32>, f32
    %freed = gpu.dealloc async [%filled] %device : memref<?xf32>
    %both = gpu.alloc host_shared () : memref<4xf32>
    gpu.memcpy %both, %host : memref<4xf32>, memref<?xf32> {note}
    gpu.memset %both, %x : memref<4xf32>, f32
    gpu.dealloc %both : memref<4xf32>
    gpu.host_register %any : memref<*xf32>
    gpu.host_unregister %any : memref<*xf32>
    return
  }
}
