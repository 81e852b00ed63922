func.func @integers(%a: i32, %b: i32, %v: vector<2x4xi4>, %n: index) {
  %0 = arith.addi %a, %b overflow<nsw, nuw> : i32
  %1 = arith.subi %n, %n : index
  %2 = arith.muli %v, %v overflow<nsw> : vector<2x4xi4>
  %3 = arith.divsi %a, %b exact : i32
  %4 = arith.divui %a, %b : i32
  %5 = arith.remsi %a, %b : i32
  %6 = arith.remui %a, %b : i32
  %7 = arith.floordivsi %a, %b : i32
  %8 = arith.ceildivsi %a, %b : i32
  %9 = arith.ceildivui %a, %b : i32
  %10 = arith.andi %a, %b : i32
  %11 = arith.ori %a, %b : i32
  %12 = arith.xori %a, %b {note = "kept"} : i32
  %13 = arith.shli %a, %b overflow<none> : i32
  %14 = arith.shrsi %a, %b : i32
  %15 = arith.shrui %a, %b exact : i32
  %16 = arith.minsi %a, %b : i32
  %17 = arith.maxsi %a, %b : i32
  %18 = arith.minui %a, %b : i32
  %19 = arith.maxui %a, %b : i32
  %20 = math.absi %a : i32
  %21 = math.ctlz %a : i32
  %22 = math.cttz %a : i32
  %23 = math.ctpop %v : vector<2x4xi4>
  return
}

func.func @floats(%x: f32, %y: f32, %point: vector<bf16>) {
  %0 = arith.addf %x, %y fastmath<fast> : f32
  %1 = arith.subf %x, %y fastmath<nnan,ninf> : f32
  %2 = arith.mulf %point, %point : vector<bf16>
  %3 = arith.divf %x, %y : f32
  %4 = arith.remf %x, %y : f32
  %5 = arith.minimumf %x, %y : f32
  %6 = arith.maximumf %x, %y : f32
  %7 = arith.minnumf %x, %y : f32
  %8 = arith.maxnumf %x, %y : f32
  %9 = arith.negf %x : f32
  %10 = math.copysign %x, %y : f32
  %11 = math.powf %x, %y : f32
  %12 = math.atan2 %x, %y : f32
  %13 = math.fma %x, %y, %x fastmath<contract> : f32
  return
}

func.func @functions(%x: f64) {
  %0 = math.absf %x : f64
  %1 = math.sqrt %x : f64
  %2 = math.cbrt %x : f64
  %3 = math.floor %x : f64
  %4 = math.ceil %x : f64
  %5 = math.trunc %x : f64
  %6 = math.roundeven %x : f64
  %7 = math.exp %x : f64
  %8 = math.exp2 %x : f64
  %9 = math.expm1 %x : f64
  %10 = math.log %x : f64
  %11 = math.log2 %x : f64
  %12 = math.log10 %x : f64
  %13 = math.log1p %x : f64
  %14 = math.sin %x : f64
  %15 = math.cos %x : f64
  %16 = math.tan %x : f64
  %17 = math.asin %x : f64
  %18 = math.acos %x : f64
  %19 = math.atan %x : f64
  %20 = math.sinh %x : f64
  %21 = math.cosh %x : f64
  %22 = math.tanh %x : f64
  %23 = math.asinh %x : f64
  %24 = math.acosh %x : f64
  %25 = math.atanh %x : f64
  return
}

func.func @choices(%a: i8, %x: vector<4xf16>, %m: memref<4xf32>) {
  %0 = arith.cmpi eq, %a, %a : i8
  %1 = arith.cmpi sle, %a, %a : i8
  %2 = arith.cmpi uge, %a, %a : i8
  %3 = arith.cmpf false, %x, %x : vector<4xf16>
  %4 = arith.cmpf ord, %x, %x fastmath<nsz> : vector<4xf16>
  %5 = arith.cmpf uno, %x, %x : vector<4xf16>
  %6 = arith.select %0, %x, %x : vector<4xf16>
  %7 = arith.select %5, %x, %x : vector<4xi1>, vector<4xf16>
  %8 = arith.select %1, %m, %m : memref<4xf32>
  return
}

func.func @casts(%a: i32, %x: f32, %v: vector<4xi1>) {
  %0 = arith.extsi %a : i32 to i64
  %1 = arith.extui %v : vector<4xi1> to vector<4xi4>
  %2 = arith.trunci %a overflow<nuw> : i32 to i1
  %3 = arith.extf %x fastmath<contract> : f32 to f64
  %4 = arith.truncf %x : f32 to bf16
  %5 = arith.sitofp %a : i32 to f16
  %6 = arith.uitofp %v : vector<4xi1> to vector<4xf32>
  %7 = arith.fptosi %x : f32 to i8
  %8 = arith.fptoui %x : f32 to i64
  %9 = arith.bitcast %x : f32 to i32
  %10 = arith.index_cast %a : i32 to index
  %11 = arith.index_castui %10 : index to i16
  return
}
