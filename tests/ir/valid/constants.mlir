func.func @integers() {
  %true = arith.constant true
  %false = arith.constant 0 : i1
  %all_ones = arith.constant -1 : i1
  %lowest = arith.constant -8 : i4
  %wrapped = arith.constant 15 : i4
  %hex = arith.constant 0xFFFFFFFF : i32
  %plain = arith.constant 7
  %widest = arith.constant -9223372036854775808 : i64
  %index = arith.constant {note} -3 : index
  %bits = arith.constant dense<[true, false, true]> : vector<3xi1>
  %signed = arith.constant dense<[-8, 7]> : vector<2xsi4>
  %unsigned = arith.constant dense<[0, 15]> : vector<2xui4>
  %point = arith.constant dense<5> : vector<i16>
  %single = arith.constant dense<[[5]]> : vector<1x1xindex>
  %rows = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : vector<2x3xi8>
  return
}

func.func @floats() {
  %plain = arith.constant 0.1
  %negative_zero = arith.constant -0.0 : f32
  %bare_point = arith.constant 1. : f32
  %rounded = arith.constant 0.1 : bf16
  %tiny = arith.constant 4.9406564584124654E-324 : f64
  %largest = arith.constant 6.550400e+04 : f16
  %overflowing = arith.constant 1.0e10 : f16
  %pattern = arith.constant 0x3F800001 : f32
  %infinities = arith.constant dense<[0x7F800000, 0xFF800000]> : vector<2xf32>
  %nan64 = arith.constant dense<[0x7FF8000000000000, 0xFFF0000000000001]> : vector<2xf64>
  %nan32 = arith.constant dense<[0x7FC00000, 0xFFFFFFFF, 0x7F800001]> : vector<3xf32>
  %nan16 = arith.constant dense<[0x7E00, 0xFFFF, 0x7C01, 0xFC00]> : vector<4xf16>
  %nan_brain = arith.constant dense<[0x7FC0, 0xFFFF, 0x7F81, 0x7F80]> : vector<4xbf16>
  %zeros = arith.constant dense<[0.0, -0.0]> : vector<2xf16>
  %point = arith.constant dense<2.5> : vector<f64>
  return
}

func.func @bytes() {
  %0 = arith.constant dense<"0x0000803F000000C0"> : vector<2xf32>
  %1 = arith.constant dense<"0xFEFF"> : vector<4xi16>
  %2 = arith.constant dense<"0x0501"> : vector<9xi1>
  %3 = arith.constant dense<"0xFF"> : vector<20xi1>
  %4 = arith.constant dense<"0x0F07"> : vector<2xi4>
  return
}
