func.func @states(%x: f32, %at: i32, %row: vector<4xf16>) {
  %0:2 = "wf.all_reduce"(%x, %at) ({
  ^join(%x0: f32, %at0: i32, %x1: f32, %at1: i32):
    %is_later = arith.cmpf ogt, %x1, %x0 : f32
    %best = arith.select %is_later, %x1, %x0 : f32
    %best_at = arith.select %is_later, %at1, %at0 : i32
    gpu.yield %best, %best_at : f32, i32
  }) {uniform} : (f32, i32) -> (f32, i32)
  %1:2 = "wf.subgroup_reduce"(%x, %row) ({})
    {op = #gpu<all_reduce_op add>, cluster_size = 4 : i32, cluster_stride = 2 : i32}
    : (f32, vector<4xf16>) -> (f32, vector<4xf16>)
  %2 = "wf.subgroup_scan"(%at) ({})
    {op = #gpu<all_reduce_op maxsi>, operandSegmentSizes = array<i32: 1, 0>} : (i32) -> i32
  %3 = "wf.workgroup_scan"(%x, %0#0) ({})
    {op = #gpu<all_reduce_op mul>, operandSegmentSizes = array<i32: 1, 1>, uniform}
    : (f32, f32) -> f32
  return
}

func.func @subgroups(%holds: i1) {
  %0 = "wf.ballot"(%holds) : (i1) -> i32
  "wf.subgroup_barrier"() : () -> ()
  return
}
