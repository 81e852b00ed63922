#matmul = {
  indexing_maps = [
    affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>
  ],
  iterator_types = ["parallel", "parallel", "reduction"]
}
#along = affine_map<(k) -> (k)>

func.func @contractions(%a: vector<2x4xf16>, %b: vector<4x3xf16>, %c: vector<2x3xf32>,
                        %row: vector<4xi8>, %n: i32) {
  %0 = vector.contract #matmul %a, %b, %c : vector<2x4xf16>, vector<4x3xf16> into vector<2x3xf32>
  %1 = vector.contract {indexing_maps = [#along, #along, affine_map<(k) -> ()>],
                        iterator_types = ["reduction"], kind = #vector.kind<maxsi>}
      %row, %row, %n {note = "trailing"} : vector<4xi8>, vector<4xi8> into i32
  %even, %odd = vector.deinterleave %a : vector<2x4xf16> -> vector<2x2xf16>
  return
}
