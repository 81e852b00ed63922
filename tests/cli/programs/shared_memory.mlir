// Threads swap nibbles through shared memory, and each case of a switch sums its own.
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %totals = memref.alloc() : memref<2xi32>
  %zeros = arith.constant dense<0> : vector<2xi32>
  vector.store %zeros, %totals[%c0] : memref<2xi32>, vector<2xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c4, %sy = %c1, %sz = %c1)
             workgroup(%board : memref<4xi8, #gpu.address_space<workgroup>>) {
    %bytes = arith.constant dense<[0x21, 0x43, 0x65, 0xF7]> : vector<4xi8>
    %mine = vector.extract %bytes[%tx] : i8 from vector<4xi8>
    memref.store %mine, %board[%tx] : memref<4xi8, #gpu.address_space<workgroup>>
    gpu.barrier
    %partner = arith.xori %tx, %c1 : index
    %theirs = vector.load %board[%partner]
        : memref<4xi8, #gpu.address_space<workgroup>>, vector<1xi8>
    %nibbles = vector.bitcast %theirs : vector<1xi8> to vector<2xi4>
    %wide = arith.extsi %nibbles : vector<2xi4> to vector<2xi32>
    %sum = vector.reduction <add>, %wide : vector<2xi32> into i32
    %slot = scf.index_switch %tx -> index
    case 2 {
      scf.yield %c1 : index
    }
    default {
      scf.yield %c0 : index
    }
    %old = memref.atomic_rmw addi %sum, %totals[%slot] : (i32, memref<2xi32>) -> i32
    gpu.terminator
  }
  %all = vector.load %totals[%c0] : memref<2xi32>, vector<2xi32>
  // prints: ( 21, 6 )
  vector.print %all : vector<2xi32>
  return
}
