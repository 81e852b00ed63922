func.func @broken() {
  // error: takes no value but #ub.poison
  %0 = ub.poison <#vector.kind<add>> : f32
  return
}
