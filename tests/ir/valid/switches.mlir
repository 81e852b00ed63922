func.func @structured(%n: index, %x: f32) {
  %pair:2 = scf.index_switch %n {a.note} -> f32, index
  case 2 {
    scf.yield %x, %n : f32, index
  }
  case -5 {
    scf.yield %x, %n : f32, index
  }
  default {
    scf.yield %x, %n : f32, index
  }
  scf.index_switch %n
  default {
  }
  %y = scf.execute_region -> f32 no_inline {
    cf.br ^end
  ^end:
    scf.yield %x : f32
  }
  scf.execute_region {
    scf.yield
  }
  return
}

func.func @branches(%flag: i8, %x: f32) {
  cf.switch %flag : i8, [default: ^taken(%x : f32), 4: ^end, -3: ^taken(%x : f32)]
^taken(%y: f32):
  cf.switch %flag : i8, [default: ^last]
^last:
  cf.switch %flag : i8, [default: ^end, 200: ^end]
^end:
  return
}
