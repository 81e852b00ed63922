// Aliases, names, strings, locations and attributes that no op declares.
!row = vector<4xf32>
!rows = memref<2x!row>
!signature = (!row) -> !row
#shared = #gpu.address_space<workgroup>
#ones = dense<1.0> : !row
#layout = strided<[?, 1], offset: ?>
#place = loc("kernel.py":3:7)
#map = affine_map<(d0)[s0] -> (d0 * 2 + s0)>

module @outer attributes {test.flag, test.list = [1, 2.5 : f32, "three", [false], {a = unit}]} {
  module @"inner one" attributes {sym_visibility = "private"} {
    module {
    }
    func.func private @"naïve \"name\""(!rows, memref<?x?xi8, #layout, #shared>)
    func.func @caller.$1(%a: !rows, %b: memref<?x?xi8, #layout, #shared> loc(#place)) {
      call @"naïve \"name\""(%a, // a comment between operands
                             %b) : (!rows, memref<?x?xi8, #layout, #shared>) -> ()
      return loc(callsite("f"("a.py":1:2) at fused["b.py":3:4 to :9, #place]))
    } loc(unknown)
  }

  "func.func"() <{sym_name = "generic", function_type = !signature}> ({
  ^bb0(%odd-name.$: vector<4 x f32>):
    %c-1_f32 = arith.constant #ones loc(#later)
    %_0 = "arith.addf"(%odd-name.$, %c-1_f32) : (!row, !row) -> !row
    builtin.module {
    }
    vector.print str "tab\t, line\n, quote \", slash \\, bytes \00\FF, é, 漢, // no comment"
    gpu.barrier {"odd key" = @a::@"b c", type = i4, map = #map, empty = array<i64>,
                 floats = array<f32: 1.5, -2.0>, flags = array<i1: true>, count = 3 : ui8,
                 nothing = dense<> : tensor<0x2xi8>}
    "func.return"(%_0) : (!row) -> ()
  }) : () -> ()
}
#later = loc("kernel.py":4:1)
