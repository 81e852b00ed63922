func.func @lanes(%x: f32, %row: vector<4xf32>, %tile: vector<2x4xf32>, %n: index) {
  %point = vector.broadcast %x : f32 to vector<f32>
  %0 = vector.broadcast %row : vector<4xf32> to vector<3x4xf32>
  %1 = vector.shape_cast %tile : vector<2x4xf32> to vector<8xf32>
  %2 = vector.transpose %tile, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
  %3 = vector.extract %tile[1] : vector<4xf32> from vector<2x4xf32>
  %4 = vector.extract %tile[%n, 3] : f32 from vector<2x4xf32>
  %5 = vector.extract %point[] : f32 from vector<f32>
  %6 = vector.insert %row, %tile[0] : vector<4xf32> into vector<2x4xf32>
  %7 = vector.insert %x, %tile[1, %n] : f32 into vector<2x4xf32>
  %8 = vector.insert %x, %point[] : f32 into vector<f32>
  %9 = vector.from_elements %x, %x : vector<1x2xf32>
  %10 = vector.shuffle %row, %1 [0, 11, 4] : vector<4xf32>, vector<8xf32>
  %11 = vector.shuffle %point, %point [1, 0] : vector<f32>, vector<f32>
  %12 = vector.bitcast %tile : vector<2x4xf32> to vector<2x32xi4>
  %13 = vector.bitcast %point : vector<f32> to vector<i32>
  return
}

func.func @memory(%m: memref<?x8xf32>, %rows: memref<2xvector<4xf32>>, %n: index) {
  %0 = vector.load %m[%n, %n] : memref<?x8xf32>, vector<2x4xf32>
  %1 = vector.load %rows[%n] : memref<2xvector<4xf32>>, vector<4xf32>
  vector.store %1, %m[%n, %n] : memref<?x8xf32>, vector<4xf32>
  vector.print %0 : vector<2x4xf32>
  vector.print %n : index punctuation <no_punctuation>
  vector.print punctuation <comma>
  vector.print str "done\n"
  vector.print
  return
}

func.func @reductions(%block: vector<4x8x16x32xf32>, %acc: vector<4x16xf32>, %x: f32,
                      %row: vector<8xi32>, %a: i32, %point: vector<f32>) {
  %0 = vector.multi_reduction <add>, %block, %acc [1, 3] : vector<4x8x16x32xf32> to vector<4x16xf32>
  %1 = vector.multi_reduction #vector.kind<maxnumf>, %0, %x [0, 1] : vector<4x16xf32> to f32
  %2 = vector.multi_reduction <mul>, %acc, %acc {note} [] : vector<4x16xf32> to vector<4x16xf32>
  %3 = vector.reduction <xor>, %row : vector<8xi32> into i32
  %4 = vector.reduction <minui>, %row, %a : vector<8xi32> into i32
  %5 = vector.reduction <add>, %point, %x fastmath<reassoc> : vector<f32> into f32
  return
}

func.func @scans(%tile: vector<2x4xi32>, %start: vector<2xi32>, %point: vector<i32>) {
  %0:2 = vector.scan <add>, %tile, %start {inclusive = false, reduction_dim = 1 : i64}
    : vector<2x4xi32>, vector<2xi32>
  %all, %last = vector.scan <maxsi>, %0#1, %point {inclusive = true, reduction_dim = 0}
    : vector<2xi32>, vector<i32>
  return
}

func.func @masks(%row: vector<8xi32>, %on: vector<8xi1>, %tile: vector<2x8xi32>,
                 %tile_on: vector<2x8xi1>) {
  %0 = vector.mask %on { vector.reduction <add>, %row : vector<8xi32> into i32 } : vector<8xi1> -> i32
  %1 = vector.mask %tile_on {
    %inner = vector.multi_reduction <and>, %tile, %row [0] : vector<2x8xi32> to vector<8xi32>
    vector.yield %inner : vector<8xi32>
  } : vector<2x8xi1> -> vector<8xi32>
  return
}

// A whole program: narrow integers, unpacked from a word and reduced.
func.func @main() {
  %word = arith.constant dense<[0x76543210]> : vector<1xi32>
  %nibbles = vector.bitcast %word : vector<1xi32> to vector<8xi4>
  %largest = vector.reduction <maxui>, %nibbles : vector<8xi4> into i4
  vector.print %largest : i4
  %signed = arith.constant dense<[-8, 7]> : vector<2xsi4>
  %least = vector.reduction <minsi>, %signed : vector<2xsi4> into si4
  vector.print %least : si4
  %unsigned = arith.constant dense<[8, 15]> : vector<2xui4>
  %sum = vector.reduction <add>, %unsigned : vector<2xui4> into ui4
  vector.print %sum : ui4
  return
}
