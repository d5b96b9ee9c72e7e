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
    %cst = arith.constant 0xFF800000 : f32
    %cst_0 = arith.constant 0x7F800000 : f32
    %cst_1 = arith.constant dense<1.000000e+00> : tensor<4xf32>
    %cst_2 = arith.constant 0.000000e+00 : f32
    %cst_3 = arith.constant dense_resource<constant_4> : tensor<3x8xf32>
    %cst_4 = arith.constant dense_resource<constant_3> : tensor<48xf32>
    %cst_5 = arith.constant dense_resource<constant_2> : tensor<24x4xf32>
    %cst_6 = arith.constant dense_resource<constant_1> : tensor<24x3xf32>
    %cst_7 = arith.constant dense_resource<constant> : tensor<3x6xf32>
    %cst_8 = arith.constant dense<[0.205815271, 0.521256685, -0.0642673299]> : tensor<3xf32>
    %0 = affine.apply #map2()[%arg1]
    %1 = tensor.empty(%arg0, %0) : tensor<?x?x2xf32>
    %2 = linalg.fill ins(%cst_2 : f32) outs(%1 : tensor<?x?x2xf32>) -> tensor<?x?x2xf32>
    %3 = tensor.empty(%arg0, %arg1) : tensor<?x?x2xf32>
    %4 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg2 : tensor<?x2x?xf32>) outs(%3 : tensor<?x?x2xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<?x?x2xf32>
    %inserted_slice = tensor.insert_slice %4 into %2[0, 1, 0] [%arg0, %arg1, 2] [1, 1, 1] : tensor<?x?x2xf32> into tensor<?x?x2xf32>
    %5 = rnn.system steps(%arg0) rows(%arg1) plan @plan -> tensor<?x?x3xf32> {
      %25 = rnn.input %inserted_slice at #map5 : tensor<?x?x2xf32> -> !rnn.seq<6>
      %26 = rnn.input %cst_8 at #map6 : tensor<3xf32> -> !rnn.seq<3>
      %27 = rnn.cell "conv_node"(%26, %25) : (!rnn.seq<3>, !rnn.seq<6>) -> !rnn.seq<3> {
      ^bb0(%arg3: tensor<3xf32>, %arg4: tensor<6xf32>):
        %29 = rnn.matvec %cst_7[0, 0], %arg4 : tensor<3x6xf32>, tensor<6xf32> -> tensor<3xf32>
        %30 = arith.addf %arg3, %29 : tensor<3xf32>
        rnn.yield %30 : tensor<3xf32>
      }
      %28 = rnn.collect %27 : !rnn.seq<3> -> tensor<?x?x3xf32>
      rnn.yield %28 : tensor<?x?x3xf32>
    }
    %6 = tensor.empty(%arg0, %arg1) : tensor<?x?x3xf32>
    %7 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%5 : tensor<?x?x3xf32>) outs(%6 : tensor<?x?x3xf32>) {
    ^bb0(%in: f32, %out: f32):
      %25 = arith.maximumf %in, %cst_2 : f32
      linalg.yield %25 : f32
    } -> tensor<?x?x3xf32>
    %8 = tensor.empty(%arg0, %0) : tensor<?x?x3xf32>
    %9 = linalg.fill ins(%cst_2 : f32) outs(%8 : tensor<?x?x3xf32>) -> tensor<?x?x3xf32>
    %inserted_slice_9 = tensor.insert_slice %7 into %9[0, 2, 0] [%arg0, %arg1, 3] [1, 1, 1] : tensor<?x?x3xf32> into tensor<?x?x3xf32>
    %10 = tensor.empty(%arg0) : tensor<2x?x4xf32>
    %11:3 = rnn.system steps(%0) rows(%arg0) plan @plan_0 -> tensor<?x4xf32>, tensor<?x4xf32>, tensor<?x?x3xf32> {
      %25 = rnn.input %inserted_slice_9 at #map7 : tensor<?x?x3xf32> -> !rnn.seq<3>
      %26 = rnn.shift %30 by [-1] : !rnn.seq<4>
      %27 = rnn.input %cst_4 at #map6 : tensor<48xf32> -> !rnn.seq<48>
      %28:3 = rnn.cell "states_node_in"(%25, %27) : (!rnn.seq<3>, !rnn.seq<48>) -> (!rnn.seq<4>, !rnn.seq<4>, !rnn.seq<4>) {
      ^bb0(%arg3: tensor<3xf32>, %arg4: tensor<48xf32>):
        %40 = rnn.matvec %cst_6[4, 0], %arg3 : tensor<24x3xf32>, tensor<3xf32> -> tensor<4xf32>
        %extracted_slice = tensor.extract_slice %arg4[4] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %41 = arith.addf %40, %extracted_slice : tensor<4xf32>
        %extracted_slice_12 = tensor.extract_slice %arg4[16] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %42 = arith.addf %41, %extracted_slice_12 : tensor<4xf32>
        %43 = rnn.matvec %cst_6[8, 0], %arg3 : tensor<24x3xf32>, tensor<3xf32> -> tensor<4xf32>
        %extracted_slice_13 = tensor.extract_slice %arg4[8] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %44 = arith.addf %43, %extracted_slice_13 : tensor<4xf32>
        %45 = rnn.matvec %cst_6[0, 0], %arg3 : tensor<24x3xf32>, tensor<3xf32> -> tensor<4xf32>
        %extracted_slice_14 = tensor.extract_slice %arg4[0] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %46 = arith.addf %45, %extracted_slice_14 : tensor<4xf32>
        %extracted_slice_15 = tensor.extract_slice %arg4[12] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %47 = arith.addf %46, %extracted_slice_15 : tensor<4xf32>
        rnn.yield %47, %44, %42 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
      }
      %29 = rnn.input %cst_4 at #map6 : tensor<48xf32> -> !rnn.seq<48>
      %30 = rnn.cell "states_node"(%28#0, %26, %28#1, %28#2, %29) : (!rnn.seq<4>, !rnn.seq<4>, !rnn.seq<4>, !rnn.seq<4>, !rnn.seq<48>) -> !rnn.seq<4> {
      ^bb0(%arg3: tensor<4xf32>, %arg4: tensor<4xf32>, %arg5: tensor<4xf32>, %arg6: tensor<4xf32>, %arg7: tensor<48xf32>):
        %cst_12 = arith.constant dense<1.000000e+00> : tensor<4xf32>
        %40 = rnn.matvec %cst_5[0, 0], %arg4 : tensor<24x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %41 = arith.addf %arg3, %40 : tensor<4xf32>
        %42 = rnn.sigmoid %41 : tensor<4xf32>
        %43 = arith.subf %cst_12, %42 : tensor<4xf32>
        %44 = rnn.matvec %cst_5[4, 0], %arg4 : tensor<24x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %45 = arith.addf %arg6, %44 : tensor<4xf32>
        %46 = rnn.sigmoid %45 : tensor<4xf32>
        %47 = rnn.matvec %cst_5[8, 0], %arg4 : tensor<24x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %extracted_slice = tensor.extract_slice %arg7[20] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %48 = arith.addf %47, %extracted_slice : tensor<4xf32>
        %49 = arith.mulf %46, %48 : tensor<4xf32>
        %50 = arith.addf %arg5, %49 : tensor<4xf32>
        %51 = math.tanh %50 : tensor<4xf32>
        %52 = arith.mulf %43, %51 : tensor<4xf32>
        %53 = arith.mulf %42, %arg4 : tensor<4xf32>
        %54 = arith.addf %52, %53 : tensor<4xf32>
        rnn.yield %54 : tensor<4xf32>
      }
      %31 = rnn.final last %30 : !rnn.seq<4> -> tensor<?x4xf32>
      %32 = rnn.shift %36 by [1] : !rnn.seq<4>
      %33 = rnn.input %cst_4 at #map6 : tensor<48xf32> -> !rnn.seq<48>
      %34:3 = rnn.cell "states_node_reverse_in"(%25, %33) : (!rnn.seq<3>, !rnn.seq<48>) -> (!rnn.seq<4>, !rnn.seq<4>, !rnn.seq<4>) {
      ^bb0(%arg3: tensor<3xf32>, %arg4: tensor<48xf32>):
        %40 = rnn.matvec %cst_6[16, 0], %arg3 : tensor<24x3xf32>, tensor<3xf32> -> tensor<4xf32>
        %extracted_slice = tensor.extract_slice %arg4[28] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %41 = arith.addf %40, %extracted_slice : tensor<4xf32>
        %extracted_slice_12 = tensor.extract_slice %arg4[40] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %42 = arith.addf %41, %extracted_slice_12 : tensor<4xf32>
        %43 = rnn.matvec %cst_6[20, 0], %arg3 : tensor<24x3xf32>, tensor<3xf32> -> tensor<4xf32>
        %extracted_slice_13 = tensor.extract_slice %arg4[32] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %44 = arith.addf %43, %extracted_slice_13 : tensor<4xf32>
        %45 = rnn.matvec %cst_6[12, 0], %arg3 : tensor<24x3xf32>, tensor<3xf32> -> tensor<4xf32>
        %extracted_slice_14 = tensor.extract_slice %arg4[24] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %46 = arith.addf %45, %extracted_slice_14 : tensor<4xf32>
        %extracted_slice_15 = tensor.extract_slice %arg4[36] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %47 = arith.addf %46, %extracted_slice_15 : tensor<4xf32>
        rnn.yield %47, %44, %42 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
      }
      %35 = rnn.input %cst_4 at #map6 : tensor<48xf32> -> !rnn.seq<48>
      %36 = rnn.cell "states_node_reverse"(%34#0, %32, %34#1, %34#2, %35) : (!rnn.seq<4>, !rnn.seq<4>, !rnn.seq<4>, !rnn.seq<4>, !rnn.seq<48>) -> !rnn.seq<4> {
      ^bb0(%arg3: tensor<4xf32>, %arg4: tensor<4xf32>, %arg5: tensor<4xf32>, %arg6: tensor<4xf32>, %arg7: tensor<48xf32>):
        %cst_12 = arith.constant dense<1.000000e+00> : tensor<4xf32>
        %40 = rnn.matvec %cst_5[12, 0], %arg4 : tensor<24x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %41 = arith.addf %arg3, %40 : tensor<4xf32>
        %42 = rnn.sigmoid %41 : tensor<4xf32>
        %43 = arith.subf %cst_12, %42 : tensor<4xf32>
        %44 = rnn.matvec %cst_5[16, 0], %arg4 : tensor<24x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %45 = arith.addf %arg6, %44 : tensor<4xf32>
        %46 = rnn.sigmoid %45 : tensor<4xf32>
        %47 = rnn.matvec %cst_5[20, 0], %arg4 : tensor<24x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %extracted_slice = tensor.extract_slice %arg7[44] [4] [1] : tensor<48xf32> to tensor<4xf32>
        %48 = arith.addf %47, %extracted_slice : tensor<4xf32>
        %49 = arith.mulf %46, %48 : tensor<4xf32>
        %50 = arith.addf %arg5, %49 : tensor<4xf32>
        %51 = math.tanh %50 : tensor<4xf32>
        %52 = arith.mulf %43, %51 : tensor<4xf32>
        %53 = arith.mulf %42, %arg4 : tensor<4xf32>
        %54 = arith.addf %52, %53 : tensor<4xf32>
        rnn.yield %54 : tensor<4xf32>
      }
      %37 = rnn.final first %36 : !rnn.seq<4> -> tensor<?x4xf32>
      %38 = rnn.cell "logits_node"(%30, %36) : (!rnn.seq<4>, !rnn.seq<4>) -> !rnn.seq<3> {
      ^bb0(%arg3: tensor<4xf32>, %arg4: tensor<4xf32>):
        %40 = rnn.matvec %cst_3[0, 0], %arg3 : tensor<3x8xf32>, tensor<4xf32> -> tensor<3xf32>
        %41 = rnn.matvec %cst_3[0, 4], %arg4 : tensor<3x8xf32>, tensor<4xf32> -> tensor<3xf32>
        %42 = arith.addf %40, %41 : tensor<3xf32>
        rnn.yield %42 : tensor<3xf32>
      }
      %39 = rnn.collect %38 : !rnn.seq<3> -> tensor<?x?x3xf32>
      rnn.yield %31, %37, %39 : tensor<?x4xf32>, tensor<?x4xf32>, tensor<?x?x3xf32>
    }
    %12 = tensor.empty(%0, %arg0) : tensor<?x?xf32>
    %13 = linalg.fill ins(%cst : f32) outs(%12 : tensor<?x?xf32>) -> tensor<?x?xf32>
    %14 = linalg.generic {indexing_maps = [#map4, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%11#2 : tensor<?x?x3xf32>) outs(%13 : tensor<?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %25 = arith.maximumf %out, %in : f32
      linalg.yield %25 : f32
    } -> tensor<?x?xf32>
    %15 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel"]} ins(%14 : tensor<?x?xf32>) outs(%12 : tensor<?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %25 = math.absf %in : f32
      %26 = arith.cmpf oeq, %25, %cst_0 : f32
      %27 = arith.select %26, %cst_2, %in : f32
      linalg.yield %27 : f32
    } -> tensor<?x?xf32>
    %16 = tensor.empty(%0, %arg0) : tensor<?x?x3xf32>
    %17 = linalg.generic {indexing_maps = [#map4, #map8, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%11#2, %15 : tensor<?x?x3xf32>, tensor<?x?xf32>) outs(%16 : tensor<?x?x3xf32>) {
    ^bb0(%in: f32, %in_12: f32, %out: f32):
      %25 = arith.subf %in, %in_12 : f32
      linalg.yield %25 : f32
    } -> tensor<?x?x3xf32>
    %18 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%17 : tensor<?x?x3xf32>) outs(%16 : tensor<?x?x3xf32>) {
    ^bb0(%in: f32, %out: f32):
      %25 = math.exp %in : f32
      linalg.yield %25 : f32
    } -> tensor<?x?x3xf32>
    %19 = linalg.fill ins(%cst_2 : f32) outs(%12 : tensor<?x?xf32>) -> tensor<?x?xf32>
    %20 = linalg.generic {indexing_maps = [#map4, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%18 : tensor<?x?x3xf32>) outs(%19 : tensor<?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %25 = arith.addf %out, %in fastmath<reassoc,contract> : f32
      linalg.yield %25 : f32
    } -> tensor<?x?xf32>
    %21 = linalg.generic {indexing_maps = [#map4, #map8, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%18, %20 : tensor<?x?x3xf32>, tensor<?x?xf32>) outs(%16 : tensor<?x?x3xf32>) {
    ^bb0(%in: f32, %in_12: f32, %out: f32):
      %25 = arith.divf %in, %in_12 : f32
      linalg.yield %25 : f32
    } -> tensor<?x?x3xf32>
    %22 = linalg.generic {indexing_maps = [#map7, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%21 : tensor<?x?x3xf32>) outs(%8 : tensor<?x?x3xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<?x?x3xf32>
    %23 = tensor.empty(%arg0) : tensor<?x2x4xf32>
    %inserted_slice_10 = tensor.insert_slice %11#0 into %10[0, 0, 0] [1, %arg0, 4] [1, 1, 1] : tensor<?x4xf32> into tensor<2x?x4xf32>
    %inserted_slice_11 = tensor.insert_slice %11#1 into %inserted_slice_10[1, 0, 0] [1, %arg0, 4] [1, 1, 1] : tensor<?x4xf32> into tensor<2x?x4xf32>
    %24 = linalg.generic {indexing_maps = [#map7, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%inserted_slice_11 : tensor<2x?x4xf32>) outs(%23 : tensor<?x2x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<?x2x4xf32>
    %collapsed = tensor.collapse_shape %24 [[0, 1, 2]] : tensor<?x2x4xf32> into tensor<?xf32>
    %expanded = tensor.expand_shape %collapsed [[0, 1]] output_shape [%arg0, 8] : tensor<?xf32> into tensor<?x8xf32>
    return %22, %expanded : tensor<?x?x3xf32>, tensor<?x8xf32>
  }
  sched.plan @plan sizes [-1, -1] {
    sched.statement "conv_node" width 3 writes ["conv_node_v0"] reads [] {macs = 18 : i64, work = 9 : i64}
    sched.slices ["conv_node"] steps "{ [t] -> [t' = t] }" rows "{ [n] -> [n' = n] }" channels "{ [c] -> [c' = c] }" exact
    sched.schedule "slices" workers 2 when "[T, N, P] -> {  : T >= 8 and N >= 2 and P >= 2 and (N >= 28 or (T >= 200 and N <= 5) or (T >= 40 and 6 <= N <= 27)) }" {
      sched.tile "conv_node" steps [128] residues 2 rows 1 channels 3 time "{ [k, r, p] -> [1, k, 0, 0, 0] }" worker "{ [k, r, p] -> [r] }"
    }
    sched.schedule "sequential" workers 1 {
      sched.tile "conv_node" steps [128] rows 1 channels 3 time "{ [k, r, p] -> [1, k, 0, 0, 0] }" worker "{ [k, r, p] -> [0] }"
    }
  }
  sched.plan @plan_0 sizes [-1, -1] {
    sched.statement "states_node_in" width 4 writes ["states_node_in_v0", "states_node_in_v1", "states_node_in_v2"] reads [] {macs = 36 : i64, work = 44 : i64}
    sched.statement "states_node" width 4 writes ["states_node_v0"] reads ["{ [t, n, c] -> states_node_v0[t - 1, n, k] : 0 <= k < 4 }", "{ [t, n, c] -> states_node_in_v0[t, n, c] }", "{ [t, n, c] -> states_node_in_v2[t, n, c] }", "{ [t, n, c] -> states_node_in_v1[t, n, c] }", "{ [t, n, c] -> states_node_v0[t - 1, n, c] }"] {macs = 48 : i64, work = 340 : i64}
    sched.statement "states_node_reverse_in" width 4 writes ["states_node_reverse_in_v0", "states_node_reverse_in_v1", "states_node_reverse_in_v2"] reads [] {macs = 36 : i64, work = 44 : i64}
    sched.statement "states_node_reverse" width 4 writes ["states_node_reverse_v0"] reads ["{ [t, n, c] -> states_node_reverse_v0[t + 1, n, k] : 0 <= k < 4 }", "{ [t, n, c] -> states_node_reverse_in_v0[t, n, c] }", "{ [t, n, c] -> states_node_reverse_in_v2[t, n, c] }", "{ [t, n, c] -> states_node_reverse_in_v1[t, n, c] }", "{ [t, n, c] -> states_node_reverse_v0[t + 1, n, c] }"] {macs = 48 : i64, work = 340 : i64}
    sched.statement "logits_node" width 3 writes ["logits_node_v0"] reads ["{ [t, n, c] -> states_node_v0[t, n, k] : 0 <= k < 4 }", "{ [t, n, c] -> states_node_reverse_v0[t, n, k] : 0 <= k < 4 }"] {macs = 24 : i64, work = 12 : i64}
    sched.dependence "{ states_node[t, n, c] -> states_node[t' = 1 + t, n' = n, c'] }"
    sched.dependence "{ states_node_in[t, n, c] -> states_node[t' = t, n' = n, c' = c] }"
    sched.dependence "{ states_node_reverse[t, n, c] -> states_node_reverse[t' = -1 + t, n' = n, c'] }"
    sched.dependence "{ states_node_reverse_in[t, n, c] -> states_node_reverse[t' = t, n' = n, c' = c] }"
    sched.dependence "{ states_node[t, n, c] -> logits_node[t' = t, n' = n, c'] }"
    sched.dependence "{ states_node_reverse[t, n, c] -> logits_node[t' = t, n' = n, c'] }"
    sched.slices ["states_node_in", "states_node", "states_node_reverse_in", "states_node_reverse", "logits_node"] steps "{ [t] -> [t' = 0] }" rows "{ [n] -> [n' = n] }" channels "{ [c] -> [k = 0] }" exact
    sched.schedule "slices" workers 2 when "[T, N, P] -> {  : P >= 2 and (N >= 28 or (2 <= T <= 39 and 6 <= N <= 27) or (N = 4 and 8 <= T <= 39)) }" {
      sched.tile "states_node_in" steps [48] rows 2 channels 4 time "{ [k, r, p] -> [1, k, 0, 0, 0] }" worker "{ [k, r, p] -> [r] }"
      sched.tile "states_node" steps [1] rows 2 channels 4 time "{ [k, r, p] -> [1, floor(k/48), 1, k, 0] }" worker "{ [k, r, p] -> [r] }"
      sched.tile "states_node_reverse_in" steps [48] rows 2 channels 4 time "{ [k, r, p] -> [2, -k, 2, 0, 0] }" worker "{ [k, r, p] -> [r] }"
      sched.tile "states_node_reverse" steps [1] rows 2 channels 4 time "{ [k, r, p] -> [2, -floor(k/48), 3, -k, 0] }" worker "{ [k, r, p] -> [r] }"
      sched.tile "logits_node" steps [48] rows 2 channels 3 time "{ [k, r, p] -> [4, k, 4, 0, 0] }" worker "{ [k, r, p] -> [r] }"
      sched.ring "states_node_in_v0" steps 48
      sched.ring "states_node_in_v1" steps 48
      sched.ring "states_node_in_v2" steps 48
      sched.ring "states_node_reverse_in_v0" steps 48 descending
      sched.ring "states_node_reverse_in_v1" steps 48 descending
      sched.ring "states_node_reverse_in_v2" steps 48 descending
    }
    sched.schedule "bidirectional" workers 2 when "[T, N, P] -> {  : T >= 8 and P >= 2 and ((T >= 40 and 6 <= N <= 27) or (T >= 40 and N <= 1) or (2 <= N <= 3) or N = 5 or (N = 4 and T >= 40)) }" {
      sched.tile "states_node_in" steps [48] rows 1 channels 4 time "{ [k, r, p] -> [1, k, 0, 0, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "states_node" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [1, floor(k/48), 1, k, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "states_node_reverse_in" steps [48] rows 1 channels 4 time "{ [k, r, p] -> [2, -k, 2, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "states_node_reverse" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [2, -floor(k/48), 3, -k, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "logits_node" steps [48] rows 1 channels 3 time "{ [k, r, p] -> [3, max(k, ceil(T/48) - 1 - k), 4, 0, 0] }" worker "{ [k, r, p] -> [0] : 2k >= ceil(T/48); [k, r, p] -> [1] : 2k < ceil(T/48) }"
      sched.ring "states_node_in_v0" steps 48
      sched.ring "states_node_in_v1" steps 48
      sched.ring "states_node_in_v2" steps 48
      sched.ring "states_node_reverse_in_v0" steps 48 descending
      sched.ring "states_node_reverse_in_v1" steps 48 descending
      sched.ring "states_node_reverse_in_v2" steps 48 descending
    }
    sched.schedule "sequential" workers 1 {
      sched.tile "states_node_in" steps [48] rows 1 channels 4 time "{ [k, r, p] -> [1, k, 0, 0, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "states_node" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [1, floor(k/48), 1, k, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "states_node_reverse_in" steps [48] rows 1 channels 4 time "{ [k, r, p] -> [2, -k, 2, 0, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "states_node_reverse" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [2, -floor(k/48), 3, -k, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "logits_node" steps [48] rows 1 channels 3 time "{ [k, r, p] -> [4, k, 4, 0, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.ring "states_node_in_v0" steps 48
      sched.ring "states_node_in_v1" steps 48
      sched.ring "states_node_in_v2" steps 48
      sched.ring "states_node_reverse_in_v0" steps 48 descending
      sched.ring "states_node_reverse_in_v1" steps 48 descending
      sched.ring "states_node_reverse_in_v2" steps 48 descending
    }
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
