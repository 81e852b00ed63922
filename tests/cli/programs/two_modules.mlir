// One module's kernel fills device memory, and the other's prints it.
module attributes {gpu.container_module} {
  gpu.module @filling {
    gpu.func @halves(%out: memref<?xf32>) kernel {
      %id = gpu.global_id x
      %n = arith.index_cast %id : index to i32
      %x = arith.sitofp %n : i32 to f32
      %half = arith.constant 0.5 : f32
      %y = arith.mulf %x, %half : f32
      memref.store %y, %out[%id] : memref<?xf32>
      gpu.return
    }
  }

  gpu.module @printing {
    gpu.func @odd(%in: memref<?xf32>) kernel {
      %id = gpu.thread_id x
      %is_odd = arith.index_cast %id : index to i1
      scf.if %is_odd {
        %x = memref.load %in[%id] : memref<?xf32>
        gpu.printf "thread %lld has %5.2f\n", %id, %x : index, f32
      }
      gpu.return
    }
  }

  func.func @main() {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c4 = arith.constant 4 : index
    %host = memref.alloc(%c4) : memref<?xf32>
    %start = gpu.wait async
    %device, %made = gpu.alloc async [%start] (%c4) : memref<?xf32>
    %filled = gpu.launch_func async [%made] @filling::@halves
        blocks in (%c2, %c1, %c1) threads in (%c2, %c1, %c1) args(%device : memref<?xf32>)
    // prints: thread 1 has  0.50
    // prints: thread 3 has  1.50
    %shown = gpu.launch_func async [%filled] @printing::@odd
        blocks in (%c1, %c1, %c1) threads in (%c4, %c1, %c1) args(%device : memref<?xf32>)
    %copied = gpu.memcpy async [%shown] %host, %device : memref<?xf32>, memref<?xf32>
    %freed = gpu.dealloc async [%copied] %device : memref<?xf32>
    gpu.wait [%freed]
    %padding = arith.constant -1.0 : f32
    %all = vector.transfer_read %host[%c0], %padding : memref<?xf32>, vector<6xf32>
    // prints: ( 0, 0.5, 1, 1.5, -1, -1 )
    vector.print %all : vector<6xf32>
    return
  }
}
