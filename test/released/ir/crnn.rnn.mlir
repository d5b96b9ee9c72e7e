#map = affine_map<()[s0, s1] -> (s0, s1 + 2, 3)>
#map1 = affine_map<()[s0, s1] -> (s0, 8)>
#map2 = affine_map<()[s0] -> (s0 + 2)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d2, d1)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map5 = affine_map<(d0, d1, d2) -> (d0, d1 + d2 floordiv 2, d2 mod 2)>
#map6 = affine_map<(d0, d1, d2) -> (d2)>
#map7 = affine_map<(d0, d1, d2) -> (d1, d0, d2)>
#map8 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map9 = affine_map<(d0, d1) -> (d0, d1)>
module {
  func.func @model(%arg0: index {rnn.name = "N"}, %arg1: index {rnn.name = "T"}, %arg2: tensor<?x2x?xf32> {rnn.name = "audio", rnn.shape = affine_map<()[s0, s1] -> (s0, 2, s1)>}) -> (tensor<?x?x3xf32> {rnn.name = "scores", rnn.shape = #map}, tensor<?x8xf32> {rnn.name = "summary", rnn.shape = #map1}) attributes {rnn.version = 1 : i64} {
    %cst = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_0 = arith.constant dense<0xFF800000> : tensor<f32>
    %cst_1 = arith.constant dense_resource<constant_4> : tensor<3x8xf32>
    %cst_2 = arith.constant dense_resource<constant_3> : tensor<48xf32>
    %cst_3 = arith.constant dense_resource<constant_2> : tensor<24x4xf32>
    %cst_4 = arith.constant dense_resource<constant_1> : tensor<24x3xf32>
    %cst_5 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_6 = arith.constant dense_resource<constant> : tensor<3x6xf32>
    %cst_7 = arith.constant dense<[0.205815271, 0.521256685, -0.0642673299]> : tensor<3xf32>
    %cst_8 = arith.constant dense<0.000000e+00> : tensor<f32>
    %0 = affine.apply #map2()[%arg1]
    %1 = tensor.empty(%arg0, %0) : tensor<?x?x2xf32>
    %extracted = tensor.extract %cst_8[] : tensor<f32>
    %2 = linalg.fill ins(%extracted : f32) outs(%1 : tensor<?x?x2xf32>) -> tensor<?x?x2xf32>
    %3 = tensor.empty(%arg0, %arg1) : tensor<?x?x2xf32>
    %4 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg2 : tensor<?x2x?xf32>) outs(%3 : tensor<?x?x2xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<?x?x2xf32>
    %inserted_slice = tensor.insert_slice %4 into %2[0, 1, 0] [%arg0, %arg1, 2] [1, 1, 1] : tensor<?x?x2xf32> into tensor<?x?x2xf32>
    %5 = rnn.system steps(%arg0) rows(%arg1) -> tensor<?x?x3xf32> {
      %31 = rnn.input %inserted_slice at #map5 : tensor<?x?x2xf32> -> !rnn.seq<6>
      %32 = rnn.input %cst_7 at #map6 : tensor<3xf32> -> !rnn.seq<3>
      %33 = rnn.cell "conv_node"(%31, %32) : (!rnn.seq<6>, !rnn.seq<3>) -> !rnn.seq<3> {
      ^bb0(%arg3: tensor<6xf32>, %arg4: tensor<3xf32>):
        %35 = rnn.matvec %cst_6[0, 0], %arg3 : tensor<3x6xf32>, tensor<6xf32> -> tensor<3xf32>
        %36 = arith.addf %arg4, %35 : tensor<3xf32>
        rnn.yield %36 : tensor<3xf32>
      }
      %34 = rnn.collect %33 : !rnn.seq<3> -> tensor<?x?x3xf32>
      rnn.yield %34 : tensor<?x?x3xf32>
    }
    %6 = tensor.empty(%arg0, %arg1) : tensor<?x?x3xf32>
    %7 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%5 : tensor<?x?x3xf32>) outs(%6 : tensor<?x?x3xf32>) {
    ^bb0(%in: f32, %out: f32):
      %cst_15 = arith.constant 0.000000e+00 : f32
      %31 = arith.maximumf %in, %cst_15 : f32
      linalg.yield %31 : f32
    } -> tensor<?x?x3xf32>
    %8 = tensor.empty(%arg0, %0) : tensor<?x?x3xf32>
    %extracted_9 = tensor.extract %cst_5[] : tensor<f32>
    %9 = linalg.fill ins(%extracted_9 : f32) outs(%8 : tensor<?x?x3xf32>) -> tensor<?x?x3xf32>
    %inserted_slice_10 = tensor.insert_slice %7 into %9[0, 2, 0] [%arg0, %arg1, 3] [1, 1, 1] : tensor<?x?x3xf32> into tensor<?x?x3xf32>
    %10:3 = rnn.system steps(%0) rows(%arg0) -> tensor<?x4xf32>, tensor<?x4xf32>, tensor<?x?x8xf32> {
      %31 = rnn.input %inserted_slice_10 at #map7 : tensor<?x?x3xf32> -> !rnn.seq<3>
      %32 = rnn.shift %33 by [-1] : !rnn.seq<4>
      %33 = rnn.cell "states_node"(%31, %32) : (!rnn.seq<3>, !rnn.seq<4>) -> !rnn.seq<4> {
      ^bb0(%arg3: tensor<3xf32>, %arg4: tensor<4xf32>):
        %39 = rnn.matvec %cst_4[0, 0], %arg3 : tensor<24x3xf32>, tensor<3xf32> -> tensor<4xf32>
        %extracted_slice = tensor.extract_slice %cst_2[0] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %40 = arith.addf %39, %extracted_slice : tensor<4xf32>
        %extracted_slice_15 = tensor.extract_slice %cst_2[12] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %41 = arith.addf %40, %extracted_slice_15 : tensor<4xf32>
        %42 = rnn.matvec %cst_3[0, 0], %arg4 : tensor<24x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %43 = arith.addf %41, %42 : tensor<4xf32>
        %44 = rnn.sigmoid %43 : tensor<4xf32>
        %45 = rnn.matvec %cst_4[4, 0], %arg3 : tensor<24x3xf32>, tensor<3xf32> -> tensor<4xf32>
        %extracted_slice_16 = tensor.extract_slice %cst_2[4] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %46 = arith.addf %45, %extracted_slice_16 : tensor<4xf32>
        %extracted_slice_17 = tensor.extract_slice %cst_2[16] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %47 = arith.addf %46, %extracted_slice_17 : tensor<4xf32>
        %48 = rnn.matvec %cst_3[4, 0], %arg4 : tensor<24x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %49 = arith.addf %47, %48 : tensor<4xf32>
        %50 = rnn.sigmoid %49 : tensor<4xf32>
        %51 = rnn.matvec %cst_4[8, 0], %arg3 : tensor<24x3xf32>, tensor<3xf32> -> tensor<4xf32>
        %extracted_slice_18 = tensor.extract_slice %cst_2[8] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %52 = arith.addf %51, %extracted_slice_18 : tensor<4xf32>
        %53 = rnn.matvec %cst_3[8, 0], %arg4 : tensor<24x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %extracted_slice_19 = tensor.extract_slice %cst_2[20] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %54 = arith.addf %53, %extracted_slice_19 : tensor<4xf32>
        %55 = arith.mulf %50, %54 : tensor<4xf32>
        %56 = arith.addf %52, %55 : tensor<4xf32>
        %cst_20 = arith.constant dense<1.000000e+00> : tensor<4xf32>
        %57 = arith.subf %cst_20, %44 : tensor<4xf32>
        %58 = math.tanh %56 : tensor<4xf32>
        %59 = arith.mulf %57, %58 : tensor<4xf32>
        %60 = arith.mulf %44, %arg4 : tensor<4xf32>
        %61 = arith.addf %59, %60 : tensor<4xf32>
        rnn.yield %61 : tensor<4xf32>
      }
      %34 = rnn.final last %33 : !rnn.seq<4> -> tensor<?x4xf32>
      %35 = rnn.shift %36 by [1] : !rnn.seq<4>
      %36 = rnn.cell "states_node_reverse"(%31, %35) : (!rnn.seq<3>, !rnn.seq<4>) -> !rnn.seq<4> {
      ^bb0(%arg3: tensor<3xf32>, %arg4: tensor<4xf32>):
        %39 = rnn.matvec %cst_4[12, 0], %arg3 : tensor<24x3xf32>, tensor<3xf32> -> tensor<4xf32>
        %extracted_slice = tensor.extract_slice %cst_2[24] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %40 = arith.addf %39, %extracted_slice : tensor<4xf32>
        %extracted_slice_15 = tensor.extract_slice %cst_2[36] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %41 = arith.addf %40, %extracted_slice_15 : tensor<4xf32>
        %42 = rnn.matvec %cst_3[12, 0], %arg4 : tensor<24x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %43 = arith.addf %41, %42 : tensor<4xf32>
        %44 = rnn.sigmoid %43 : tensor<4xf32>
        %45 = rnn.matvec %cst_4[16, 0], %arg3 : tensor<24x3xf32>, tensor<3xf32> -> tensor<4xf32>
        %extracted_slice_16 = tensor.extract_slice %cst_2[28] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %46 = arith.addf %45, %extracted_slice_16 : tensor<4xf32>
        %extracted_slice_17 = tensor.extract_slice %cst_2[40] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %47 = arith.addf %46, %extracted_slice_17 : tensor<4xf32>
        %48 = rnn.matvec %cst_3[16, 0], %arg4 : tensor<24x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %49 = arith.addf %47, %48 : tensor<4xf32>
        %50 = rnn.sigmoid %49 : tensor<4xf32>
        %51 = rnn.matvec %cst_4[20, 0], %arg3 : tensor<24x3xf32>, tensor<3xf32> -> tensor<4xf32>
        %extracted_slice_18 = tensor.extract_slice %cst_2[32] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %52 = arith.addf %51, %extracted_slice_18 : tensor<4xf32>
        %53 = rnn.matvec %cst_3[20, 0], %arg4 : tensor<24x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %extracted_slice_19 = tensor.extract_slice %cst_2[44] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %54 = arith.addf %53, %extracted_slice_19 : tensor<4xf32>
        %55 = arith.mulf %50, %54 : tensor<4xf32>
        %56 = arith.addf %52, %55 : tensor<4xf32>
        %cst_20 = arith.constant dense<1.000000e+00> : tensor<4xf32>
        %57 = arith.subf %cst_20, %44 : tensor<4xf32>
        %58 = math.tanh %56 : tensor<4xf32>
        %59 = arith.mulf %57, %58 : tensor<4xf32>
        %60 = arith.mulf %44, %arg4 : tensor<4xf32>
        %61 = arith.addf %59, %60 : tensor<4xf32>
        rnn.yield %61 : tensor<4xf32>
      }
      %37 = rnn.final first %36 : !rnn.seq<4> -> tensor<?x4xf32>
      %38 = rnn.collect %33, %36 : !rnn.seq<4>, !rnn.seq<4> -> tensor<?x?x8xf32>
      rnn.yield %34, %37, %38 : tensor<?x4xf32>, tensor<?x4xf32>, tensor<?x?x8xf32>
    }
    %11 = tensor.empty(%arg0) : tensor<2x?x4xf32>
    %inserted_slice_11 = tensor.insert_slice %10#0 into %11[0, 0, 0] [1, %arg0, 4] [1, 1, 1] : tensor<?x4xf32> into tensor<2x?x4xf32>
    %inserted_slice_12 = tensor.insert_slice %10#1 into %inserted_slice_11[1, 0, 0] [1, %arg0, 4] [1, 1, 1] : tensor<?x4xf32> into tensor<2x?x4xf32>
    %12 = rnn.system steps(%0) rows(%arg0) -> tensor<?x?x3xf32> {
      %31 = rnn.input %10#2 at #map4 : tensor<?x?x8xf32> -> !rnn.seq<8>
      %32 = rnn.cell "logits_node"(%31) : (!rnn.seq<8>) -> !rnn.seq<3> {
      ^bb0(%arg3: tensor<8xf32>):
        %34 = rnn.matvec %cst_1[0, 0], %arg3 : tensor<3x8xf32>, tensor<8xf32> -> tensor<3xf32>
        rnn.yield %34 : tensor<3xf32>
      }
      %33 = rnn.collect %32 : !rnn.seq<3> -> tensor<?x?x3xf32>
      rnn.yield %33 : tensor<?x?x3xf32>
    }
    %13 = tensor.empty(%0, %arg0) : tensor<?x?xf32>
    %extracted_13 = tensor.extract %cst_0[] : tensor<f32>
    %14 = linalg.fill ins(%extracted_13 : f32) outs(%13 : tensor<?x?xf32>) -> tensor<?x?xf32>
    %15 = linalg.generic {indexing_maps = [#map4, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%12 : tensor<?x?x3xf32>) outs(%14 : tensor<?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %31 = arith.maximumf %out, %in : f32
      linalg.yield %31 : f32
    } -> tensor<?x?xf32>
    %16 = tensor.empty(%0, %arg0) : tensor<?x?xf32>
    %17 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel"]} ins(%15 : tensor<?x?xf32>) outs(%16 : tensor<?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %31 = math.absf %in : f32
      %cst_15 = arith.constant 0x7F800000 : f32
      %32 = arith.cmpf oeq, %31, %cst_15 : f32
      %cst_16 = arith.constant 0.000000e+00 : f32
      %33 = arith.select %32, %cst_16, %in : f32
      linalg.yield %33 : f32
    } -> tensor<?x?xf32>
    %18 = tensor.empty(%0, %arg0) : tensor<?x?x3xf32>
    %19 = linalg.generic {indexing_maps = [#map4, #map8, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%12, %17 : tensor<?x?x3xf32>, tensor<?x?xf32>) outs(%18 : tensor<?x?x3xf32>) {
    ^bb0(%in: f32, %in_15: f32, %out: f32):
      %31 = arith.subf %in, %in_15 : f32
      linalg.yield %31 : f32
    } -> tensor<?x?x3xf32>
    %20 = tensor.empty(%0, %arg0) : tensor<?x?x3xf32>
    %21 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%19 : tensor<?x?x3xf32>) outs(%20 : tensor<?x?x3xf32>) {
    ^bb0(%in: f32, %out: f32):
      %31 = math.exp %in : f32
      linalg.yield %31 : f32
    } -> tensor<?x?x3xf32>
    %22 = tensor.empty(%0, %arg0) : tensor<?x?xf32>
    %extracted_14 = tensor.extract %cst[] : tensor<f32>
    %23 = linalg.fill ins(%extracted_14 : f32) outs(%22 : tensor<?x?xf32>) -> tensor<?x?xf32>
    %24 = linalg.generic {indexing_maps = [#map4, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%21 : tensor<?x?x3xf32>) outs(%23 : tensor<?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %31 = arith.addf %out, %in fastmath<reassoc,contract> : f32
      linalg.yield %31 : f32
    } -> tensor<?x?xf32>
    %25 = tensor.empty(%0, %arg0) : tensor<?x?x3xf32>
    %26 = linalg.generic {indexing_maps = [#map4, #map8, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%21, %24 : tensor<?x?x3xf32>, tensor<?x?xf32>) outs(%25 : tensor<?x?x3xf32>) {
    ^bb0(%in: f32, %in_15: f32, %out: f32):
      %31 = arith.divf %in, %in_15 : f32
      linalg.yield %31 : f32
    } -> tensor<?x?x3xf32>
    %27 = tensor.empty(%arg0, %0) : tensor<?x?x3xf32>
    %28 = linalg.generic {indexing_maps = [#map7, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%26 : tensor<?x?x3xf32>) outs(%27 : tensor<?x?x3xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<?x?x3xf32>
    %29 = tensor.empty(%arg0) : tensor<?x2x4xf32>
    %30 = linalg.generic {indexing_maps = [#map7, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%inserted_slice_12 : tensor<2x?x4xf32>) outs(%29 : tensor<?x2x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<?x2x4xf32>
    %collapsed = tensor.collapse_shape %30 [[0, 1, 2]] : tensor<?x2x4xf32> into tensor<?xf32>
    %expanded = tensor.expand_shape %collapsed [[0, 1]] output_shape [%arg0, 8] : tensor<?xf32> into tensor<?x8xf32>
    return %28, %expanded : tensor<?x?x3xf32>, tensor<?x8xf32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      constant_4: "0x0800000027BFF6BE5301263F275A7ABECE9543BE0C511CBF537D083FB94DDA3E29ACD4BE39CEC6BFFDFB30BE8C5D613FEA5AA33F7FC1CE3D33F0EBBE8EEDAABEB821963F323612BF08C6DA3ECDFFCB3D2D2126BE7D119FBCEE01CE3E7029A73D7E42B4BE",
      constant_3: "0x08000000C6DB72BEADDD78BF756427BF451D0B3F3546CFBCC5F510BE1256523FDA2D24BFABED95BE03F771BE331A963E71DDA9BEF4089DBE89754DBFA4B6BA3E265FCE3EA7E773BE9642A73D6E7525BF7E9171BEB260303FFFFC8A3DFFDC933F7785C9BE858D943EAE32C8BD70D9903E454D6CBBAEAA8FBE221CDEBEF239C43F16671EBDF81081BFB00AA6BE0394AD3E8D0080BE1A232E3F964E003FA9FE9BBD4AC671BE529D00BF0231B3BEF48F3CBFA8291A3F159C4B3F22C920BF634117BF995E62BF",
      constant_2: "0x08000000A248BCBEBDC7FF3DA806043FB2DFA43D38E595BE16AD2BBF046533BFD3AF803ED55DFD3ED73CA8BDCA8409BFB17FDF3EF3E323BFA18BB6BE07FB9E3E500290BF3CD2453E6AE694BE09CE5F3D67091BBD13F7CE3D41B5B13E8524C2BEBDE2353F48E1B93EDDFED73E431A153F629FC93E8A15D83ED3D01A3D87A036BF43498ABDE9FEC4BE671C36BFED53043E758C91BEA2D003BF0F8105BFF76D093EDAA3373E4946293F5AFAE3BB015B053F6A7D333FA138133F246197BF82451D3FACE22D3E8FF8583E85113E3EBFF8433E438A233E7CC337BEC96873BFAF0E5FBD5FC1CDBECB420A3F34D913BE21F52A3DC77FD9BE27B882BE2BF5BCBBC6203EBF66F3193E693C59BDABC517BFA67C99BF6257833EEF5C18BEA2AE87BE85D2F1BD4982683F1AFCCBBC7165313D67583EBF02DC523F7EE0EA3E5291083F7B44C33CE3A9EA3EBEEC3D3EF6F99C3E79D89BBD5CA83CBF80B1033FC2AC77BFF5B1F5BD586ED1BD717C05BFA3F59C3E3B23CDBD35AD5FBE5914853E2B0274BE19CA313FEBF1333E",
      constant_1: "0x0800000046E82E3F334AAABE21F9333ED249E73E8589403DF855BEBE32F6EBBE0A5B6ABED57AE13D2B3B01BF1F32D6BDE20BA3BDDB748A3E9ACFDB3D69F3353E5061A7BE70B984BD9EB2C83EC0283F3F0F2921BF41C8413FA5452C3F0604C83EBA66073E7EBA20BE6CA03A3FBFE97A3FF99B663F5255283F91FA363E2FAA1ABFFAF311BBBE0EA83E07E924BF704D4A3E18175C3EDB2FB23E2D9117BF5765A9BE71745FBE12BC15BF9BA35E3F03E87DBEB56E283E9F6304BE3DAF4A3F9701293F6623A23E4E068DBF551CD53C0F06AF3ED081003F282F9EBEAB37693FE20329BFE759A9BE705FEF3E7EEDC83C3327803F2D0BC13D0219A2BE015041BEADAA0BBF068B23BFA662A13E48C7943E1AB4253FD82DC1BEAC34583F7B2413BE3686493F1B965DBE",
      constant: "0x080000006CBF803DDFD5563D7F4687BDA12189BEBDF2A33EFD22393E79E9263F55F921BFE673F23EEA8E9FBEFE27B4BE6E45A93C4ECD94BFE075BBBEEC0AE0BD8F548BBE037A1FBF18F221BE"
    }
  }
#-}
