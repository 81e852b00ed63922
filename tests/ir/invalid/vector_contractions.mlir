func.func @broken(%a: vector<2xf32>, %b: vector<2xf32>, %c: f32) {
  // error: must be a list of three affine maps
  %0 = vector.contract {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>], iterator_types = ["reduction"]} %a, %b, %c : vector<2xf32>, vector<2xf32> into f32
  return
}

// -----

func.func @broken(%a: vector<2xf32>, %b: vector<2xf32>, %c: f32) {
  // error: must be a list of "parallel" or "reduction"
  %0 = vector.contract {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>], iterator_types = ["window"]} %a, %b, %c : vector<2xf32>, vector<2xf32> into f32
  return
}

// -----

func.func @broken(%a: vector<2xf32>, %b: vector<2xf32>, %c: f32) {
  // error: needs a map from 1 dimensions to 1
  %0 = vector.contract {indexing_maps = [affine_map<(k) -> (k + 1)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>], iterator_types = ["reduction"]} %a, %b, %c : vector<2xf32>, vector<2xf32> into f32
  return
}

// -----

func.func @broken(%a: vector<2xf32>, %b: vector<3xf32>, %c: f32) {
  // error: differ in extent along dimension 0
  %0 = vector.contract {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>], iterator_types = ["reduction"]} %a, %b, %c : vector<2xf32>, vector<3xf32> into f32
  return
}

// -----

func.func @broken(%a: vector<2xf32>, %b: vector<2xf32>, %c: vector<3xf32>) {
  // error: has a dimension that neither factor has
  %0 = vector.contract {indexing_maps = [affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>], iterator_types = ["parallel", "reduction"]} %a, %b, %c : vector<2xf32>, vector<2xf32> into vector<3xf32>
  return
}

// -----

func.func @broken(%a: vector<2xf32>, %b: vector<2xf32>, %c: vector<2xf32>) {
  // error: needs a reduction that both factors have
  %0 = vector.contract {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> (k)>], iterator_types = ["parallel"]} %a, %b, %c : vector<2xf32>, vector<2xf32> into vector<2xf32>
  return
}

// -----

// MLIR accepts: it loses a parallel dimension
func.func @broken(%a: vector<3x2xf32>, %b: vector<2xf32>, %c: vector<2xf32>) {
  // error: needs a result that has the parallel dimensions
  %0 = vector.contract {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (k)>], iterator_types = ["parallel", "reduction"]} %a, %b, %c : vector<3x2xf32>, vector<2xf32> into vector<2xf32>
  return
}

// -----

func.func @broken(%a: vector<3x2xf32>, %b: vector<2xf32>, %c: f32) {
  // error: gives a scalar if, and only if
  %0 = vector.contract {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> ()>], iterator_types = ["reduction", "reduction"]} %a, %b, %c : vector<3x2xf32>, vector<2xf32> into f32
  return
}

// -----

func.func @broken(%a: vector<2xf32>, %b: vector<2xf16>, %c: f32) {
  // error: of one type in both factors
  %0 = vector.contract {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>], iterator_types = ["reduction"]} %a, %b, %c : vector<2xf32>, vector<2xf16> into f32
  return
}

// -----

// MLIR accepts: it fails to lower
func.func @broken(%a: vector<2xf32>, %b: vector<2xf32>, %c: f16) {
  // error: cannot extend f32 to f16
  %0 = vector.contract {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>], iterator_types = ["reduction"]} %a, %b, %c : vector<2xf32>, vector<2xf32> into f16
  return
}

// -----

func.func @broken(%a: vector<2xf32>, %b: vector<2xf32>, %c: f32) {
  // error: has no kind 'xor' for f32
  %0 = vector.contract {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>], iterator_types = ["reduction"], kind = #vector.kind<xor>} %a, %b, %c : vector<2xf32>, vector<2xf32> into f32
  return
}

// -----

func.func @broken(%a: vector<2xf32>, %c: f32) {
  // error: must have a result of type f32
  %0 = "vector.contract"(%a, %a, %c) {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>], iterator_types = [#vector.iterator_type<reduction>]} : (vector<2xf32>, vector<2xf32>, f32) -> f64
  return
}

// -----

func.func @broken(%a: vector<2xf32>, %c: f32) {
  // error: expected a dictionary of indexing_maps
  %0 = vector.contract [] %a, %a, %c : vector<2xf32>, vector<2xf32> into f32
  return
}
