// error: must be directly inside a gpu.module
gpu.func @stray() kernel {
  gpu.return
}

// -----

// error: needs targets such as #nvvm.target
gpu.module @kernels [] {}

// -----

// error: needs targets such as #nvvm.target
gpu.module @kernels ["sm_90"] {}

// -----

gpu.module @kernels {
  // error: is a kernel with results
  gpu.func @broken(%f: f32) -> f32 kernel {
    gpu.return %f : f32
  }
}

// -----

gpu.module @kernels {
  // error: needs three positive numbers in known_block_size
  gpu.func @broken() kernel attributes {known_block_size = array<i32: 32, 1>} {
    gpu.return
  }
}

// -----

// MLIR accepts: it only counts them.
gpu.module @kernels {
  // error: needs three positive numbers in known_grid_size
  gpu.func @broken() kernel attributes {known_grid_size = array<i32: 0, 1, 1>} {
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // error: needs block arguments (f32) before its buffers
  "gpu.func"() <{function_type = (f32) -> ()}> ({
  ^entry(%x: f64):
    gpu.return
  }) {sym_name = "broken"} : () -> ()
}

// -----

func.func @broken(%n: index) {
  // error: needs static, contiguous memrefs as workgroup buffers
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
      threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n)
      workgroup(%shared: f32) {
    gpu.terminator
  }
  return
}

// -----

// MLIR accepts: it leaves this to its lowerings.
func.func @broken(%n: index) {
  // error: needs static, contiguous memrefs as private buffers
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
      threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n)
      private(%own: memref<?xf32, 5>) {
    gpu.terminator
  }
  return
}

// -----

func.func @broken(%n: index) {
  // error: needs workgroup buffers in the workgroup address space
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
      threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n)
      workgroup(%shared: memref<4xf32, #gpu.address_space<private>>) {
    gpu.terminator
  }
  return
}

// -----

// MLIR accepts: it is past a limit.
func.func @broken(%n: index) {
  // error: has 262,148 bytes of workgroup buffers; the limit is 262,144
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
      threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n)
      workgroup(%one: memref<65536xf32, 3>, %two: memref<f32, 3>) {
    gpu.terminator
  }
  return
}

// -----

// MLIR accepts: it is past a limit.
func.func @broken(%n: index) {
  // error: has 524,289 bytes of private buffers; the limit is 524,288
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
      threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n)
      private(%own: memref<524289xi8, 5>) {
    gpu.terminator
  }
  return
}

// -----

func.func @broken(%n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
      threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    // error: ends a block of 'gpu.launch', which must end in gpu.terminator
    gpu.return
  }
  return
}

// -----

func.func @broken(%n: index) {
  // error: expected three ids and three sizes after 'blocks'
  gpu.launch blocks(%bx) in (%gx = %n) threads(%tx) in (%sx = %n) {
    gpu.terminator
  }
  return
}

// -----

// MLIR accepts: there are no clusters of workgroups.
func.func @broken(%n: index) {
  // error: with clusters is not supported
  gpu.launch clusters(%cx, %cy, %cz) in (%nx = %n, %ny = %n, %nz = %n)
      blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
      threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    gpu.terminator
  }
  return
}

// -----

func.func @broken(%n: index) {
  // error: needs the attribute gpu.container_module on its module
  gpu.launch_func @kernels::@work blocks in (%n, %n, %n) threads in (%n, %n, %n)
  return
}

// -----

module attributes {gpu.container_module} {
  gpu.module @kernels {}
  func.func @broken(%n: index) {
    // error: names @kernels::@absent, which is not defined
    gpu.launch_func @kernels::@absent blocks in (%n, %n, %n) threads in (%n, %n, %n)
    return
  }
}

// -----

func.func @broken() {
  // error: result 'res' must be of type memref<?xi8, #gpu.address_space<workgroup>>
  %0 = gpu.dynamic_shared_memory : memref<?xi8>
  return
}

// -----

func.func @broken(%v: vector<4xf32>) {
  // error: operand 'arguments' must be a scalar, not vector<4xf32>
  gpu.printf "%g", %v : vector<4xf32>
  return
}

// -----

func.func @broken(%f: f32) {
  // error: operand 'dependencies' must be of type !gpu.async.token, not f32
  "gpu.wait"(%f) : (f32) -> ()
  return
}

// -----

func.func @broken() {
  // error: needs one size for each ?
  %0 = gpu.alloc () : memref<?xf32>
  return
}

// -----

func.func @broken(%m: memref<4xf32>, %m8: memref<8xf32>) {
  // error: needs memrefs of one shape
  gpu.memcpy %m, %m8 : memref<4xf32>, memref<8xf32>
  return
}

// -----

func.func @broken(%d: f64, %m: memref<4xf32>) {
  // error: needs a value of the element type
  gpu.memset %m, %d : memref<4xf32>, f64
  return
}

// -----

func.func @broken(%m: memref<4xf32>) {
  // error: must be an unranked memref, not memref<4xf32>
  gpu.host_register %m : memref<4xf32>
  return
}

// -----

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @work() {
      gpu.return
    }
  }
  func.func @broken(%n: index) {
    // error: must name a gpu.func kernel
    gpu.launch_func @kernels::@work blocks in (%n, %n, %n) threads in (%n, %n, %n)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @work() kernel {
      gpu.return
    }
  }
  func.func @broken(%f: f32, %n: index) {
    // error: must pass () to its kernel
    gpu.launch_func @kernels::@work blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%f : f32)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @work() kernel {
      gpu.return
    }
  }
  func.func @broken(%i: i32, %n: index) {
    // error: needs sizes of one type
    "gpu.launch_func"(%n, %n, %n, %n, %n, %i) <{kernel = @kernels::@work,
        operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0>}>
        : (index, index, index, index, index, i32) -> ()
    return
  }
}

// -----

// MLIR accepts: there are no clusters of workgroups.
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @work() kernel {
      gpu.return
    }
  }
  func.func @broken(%n: index) {
    // error: with clusters is not supported
    "gpu.launch_func"(%n, %n, %n, %n, %n, %n, %n, %n, %n) <{kernel = @kernels::@work,
        operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0>}>
        : (index, index, index, index, index, index, index, index, index) -> ()
    return
  }
}

// -----

// MLIR accepts: launches run in program order.
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @work() kernel {
      gpu.return
    }
  }
  func.func @broken(%l: i64, %n: index) {
    // error: on a stream object is not supported
    "gpu.launch_func"(%n, %n, %n, %n, %n, %n, %l) <{kernel = @kernels::@work,
        operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 1>}>
        : (index, index, index, index, index, index, i64) -> ()
    return
  }
}

// -----

func.func @broken(%m: memref<4xvector<2xf32>>, %v: vector<2xf32>) {
  // error: operand 'value' must be a scalar, not vector<2xf32>
  gpu.memset %m, %v : memref<4xvector<2xf32>>, vector<2xf32>
  return
}
