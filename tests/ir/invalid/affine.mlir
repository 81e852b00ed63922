func.func @broken(%i: index) {
  // error: '*' by a dimension is not affine
  %0 = affine.apply affine_map<(a, b) -> (a * b)>(%i, %i)
  return
}

// -----

func.func @broken(%i: index) {
  // error: 'mod' by a dimension is not affine
  %0 = affine.apply affine_map<(a) -> (4 mod a)>(%i)
  return
}

// -----

func.func @broken(%i: index) {
  // error: 'b' is not declared
  %0 = affine.apply affine_map<(a) -> (b)>(%i)
  return
}

// -----

func.func @broken(%i: index) {
  // error: a name is declared twice
  %0 = affine.apply affine_map<(a)[a] -> (a)>(%i)[%i]
  return
}

// -----

func.func @broken(%i: index) {
  // error: does not fit in an index
  %0 = affine.apply affine_map<(a) -> (a + 9223372036854775808)>(%i)
  return
}

// -----

func.func @broken(%i: index) {
  // error: needs 1 operands in its parentheses
  %0 = affine.apply affine_map<(a)[n] -> (a + n)>(%i, %i)
  return
}

// -----

func.func @broken(%i: index) {
  // error: needs one operand for each dimension and symbol
  %0 = affine.min affine_map<(a)[n] -> (a, n)>(%i)
  return
}

// -----

func.func @broken(%i: index) {
  // error: needs a map with one result
  %0 = affine.apply affine_map<(a) -> (a, a)>(%i)
  return
}

// -----

func.func @broken(%i: index) {
  // error: needs a map with a result
  %0 = affine.max affine_map<(a) -> ()>(%i)
  return
}

// -----

func.func @broken(%i: index) {
  // error: must be an affine map
  %0 = affine.apply 4(%i)
  return
}
