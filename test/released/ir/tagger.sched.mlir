#map = affine_map<()[s0, s1] -> (s0, s1, 2)>
#map1 = affine_map<()[s0, s1] -> (s1, 4)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map3 = affine_map<(d0, d1, d2) -> (d1, d2)>
#map4 = affine_map<(d0, d1, d2) -> (d2)>
module {
  func.func @model(%arg0: index {rnn.name = "T"}, %arg1: index {rnn.name = "N"}, %arg2: tensor<?x?x3xf32> {rnn.name = "x", rnn.shape = affine_map<()[s0, s1] -> (s0, s1, 3)>}, %arg3: tensor<?x4xf32> {rnn.name = "h0", rnn.shape = #map1}, %arg4: tensor<?xi32> {rnn.name = "len", rnn.shape = affine_map<()[s0, s1] -> (s1)>}) -> (tensor<?x?x2xf32> {rnn.name = "y", rnn.shape = #map}, tensor<?x4xf32> {rnn.name = "hn", rnn.shape = #map1}) attributes {rnn.version = 1 : i64} {
    %cst = arith.constant dense<1.000000e+00> : tensor<4xf32>
    %cst_0 = arith.constant dense<[-0.230607897, -0.17654562, -3.180820e-02, -0.338444948, -0.208842099, 0.341732144, -0.201373056, 0.0227002185]> : tensor<8xf32>
    %cst_1 = arith.constant dense_resource<constant_3> : tensor<8x4xf32>
    %cst_2 = arith.constant dense_resource<constant_2> : tensor<8x4xf32>
    %cst_3 = arith.constant dense<[0.216202453, -0.239441469, 0.122582763, 0.0834497138, 0.289064318, 0.312670678, -0.271987915, 0.0481370166]> : tensor<8xf32>
    %cst_4 = arith.constant dense_resource<constant_1> : tensor<8x4xf32>
    %cst_5 = arith.constant dense_resource<constant> : tensor<8x3xf32>
    %cst_6 = arith.constant dense<[0.0411677547, -0.345743477]> : tensor<2xf32>
    %cst_7 = arith.constant dense<[[-0.164510012, 0.0356729701, -0.146543398, -0.244325399], [-0.390668452, 0.101622708, -0.414050251, 0.00484828698]]> : tensor<2x4xf32>
    %0:2 = rnn.system steps(%arg0) rows(%arg1) lengths(%arg4 : tensor<?xi32>) plan @plan -> tensor<?x?x2xf32>, tensor<?x4xf32> {
      %1 = rnn.input %arg2 at #map2 : tensor<?x?x3xf32> -> !rnn.seq<3>
      %2 = rnn.input %arg3 at #map3 : tensor<?x4xf32> -> !rnn.seq<4>
      %3 = rnn.shift %6 by [-1] init %2 : !rnn.seq<4>
      %4:2 = rnn.cell "h_1_in"(%1) : (!rnn.seq<3>) -> (!rnn.seq<4>, !rnn.seq<4>) {
      ^bb0(%arg5: tensor<3xf32>):
        %17 = rnn.matvec %cst_5[4, 0], %arg5 : tensor<8x3xf32>, tensor<3xf32> -> tensor<4xf32>
        %18 = rnn.matvec %cst_5[0, 0], %arg5 : tensor<8x3xf32>, tensor<3xf32> -> tensor<4xf32>
        rnn.yield %18, %17 : tensor<4xf32>, tensor<4xf32>
      }
      %5 = rnn.input %cst_3 at #map4 : tensor<8xf32> -> !rnn.seq<8>
      %6 = rnn.cell "h_1"(%4#0, %3, %5, %4#1) : (!rnn.seq<4>, !rnn.seq<4>, !rnn.seq<8>, !rnn.seq<4>) -> !rnn.seq<4> {
      ^bb0(%arg5: tensor<4xf32>, %arg6: tensor<4xf32>, %arg7: tensor<8xf32>, %arg8: tensor<4xf32>):
        %17 = rnn.matvec %cst_4[0, 0], %arg6 : tensor<8x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %18 = arith.addf %arg5, %17 : tensor<4xf32>
        %extracted_slice = tensor.extract_slice %arg7[0] [4] [1] : tensor<8xf32> to tensor<4xf32>
        %19 = arith.addf %18, %extracted_slice : tensor<4xf32>
        %20 = rnn.sigmoid %19 : tensor<4xf32>
        %21 = arith.mulf %20, %arg6 : tensor<4xf32>
        %cst_8 = arith.constant dense<1.000000e+00> : tensor<4xf32>
        %22 = arith.subf %cst_8, %20 : tensor<4xf32>
        %23 = rnn.matvec %cst_4[4, 0], %arg6 : tensor<8x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %24 = arith.addf %arg8, %23 : tensor<4xf32>
        %extracted_slice_9 = tensor.extract_slice %arg7[4] [4] [1] : tensor<8xf32> to tensor<4xf32>
        %25 = arith.addf %24, %extracted_slice_9 : tensor<4xf32>
        %26 = math.tanh %25 : tensor<4xf32>
        %27 = arith.mulf %22, %26 : tensor<4xf32>
        %28 = arith.addf %21, %27 : tensor<4xf32>
        rnn.yield %28 : tensor<4xf32>
      }
      %7 = rnn.shift %10 by [-1] : !rnn.seq<4>
      %8:2 = rnn.cell "h_2_in"(%6) : (!rnn.seq<4>) -> (!rnn.seq<4>, !rnn.seq<4>) {
      ^bb0(%arg5: tensor<4xf32>):
        %17 = rnn.matvec %cst_2[4, 0], %arg5 : tensor<8x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %18 = rnn.matvec %cst_2[0, 0], %arg5 : tensor<8x4xf32>, tensor<4xf32> -> tensor<4xf32>
        rnn.yield %18, %17 : tensor<4xf32>, tensor<4xf32>
      }
      %9 = rnn.input %cst_0 at #map4 : tensor<8xf32> -> !rnn.seq<8>
      %10 = rnn.cell "h_2"(%8#0, %7, %9, %8#1) : (!rnn.seq<4>, !rnn.seq<4>, !rnn.seq<8>, !rnn.seq<4>) -> !rnn.seq<4> {
      ^bb0(%arg5: tensor<4xf32>, %arg6: tensor<4xf32>, %arg7: tensor<8xf32>, %arg8: tensor<4xf32>):
        %17 = rnn.matvec %cst_1[0, 0], %arg6 : tensor<8x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %18 = arith.addf %arg5, %17 : tensor<4xf32>
        %extracted_slice = tensor.extract_slice %arg7[0] [4] [1] : tensor<8xf32> to tensor<4xf32>
        %19 = arith.addf %18, %extracted_slice : tensor<4xf32>
        %20 = rnn.sigmoid %19 : tensor<4xf32>
        %21 = arith.mulf %20, %arg6 : tensor<4xf32>
        %cst_8 = arith.constant dense<1.000000e+00> : tensor<4xf32>
        %22 = arith.subf %cst_8, %20 : tensor<4xf32>
        %23 = rnn.matvec %cst_1[4, 0], %arg6 : tensor<8x4xf32>, tensor<4xf32> -> tensor<4xf32>
        %24 = arith.addf %arg8, %23 : tensor<4xf32>
        %extracted_slice_9 = tensor.extract_slice %arg7[4] [4] [1] : tensor<8xf32> to tensor<4xf32>
        %25 = arith.addf %24, %extracted_slice_9 : tensor<4xf32>
        %26 = math.tanh %25 : tensor<4xf32>
        %27 = arith.mulf %22, %26 : tensor<4xf32>
        %28 = arith.addf %21, %27 : tensor<4xf32>
        rnn.yield %28 : tensor<4xf32>
      }
      %11 = rnn.input %cst_6 at #map4 : tensor<2xf32> -> !rnn.seq<2>
      %12 = rnn.cell "output_y"(%10, %11) : (!rnn.seq<4>, !rnn.seq<2>) -> !rnn.seq<2> {
      ^bb0(%arg5: tensor<4xf32>, %arg6: tensor<2xf32>):
        %17 = rnn.matvec %cst_7[0, 0], %arg5 : tensor<2x4xf32>, tensor<4xf32> -> tensor<2xf32>
        %18 = arith.addf %17, %arg6 : tensor<2xf32>
        rnn.yield %18 : tensor<2xf32>
      }
      %13 = rnn.cell "output_y_2"(%12) : (!rnn.seq<2>) -> !rnn.seq<1> {
      ^bb0(%arg5: tensor<2xf32>):
        %17 = rnn.reduce logsumexp %arg5 : tensor<2xf32> -> tensor<1xf32>
        rnn.yield %17 : tensor<1xf32>
      }
      %14 = rnn.cell "output_y_3"(%12, %13) : (!rnn.seq<2>, !rnn.seq<1>) -> !rnn.seq<2> {
      ^bb0(%arg5: tensor<2xf32>, %arg6: tensor<1xf32>):
        %17 = rnn.broadcast %arg6 : tensor<1xf32> -> tensor<2xf32>
        %18 = arith.subf %arg5, %17 : tensor<2xf32>
        rnn.yield %18 : tensor<2xf32>
      }
      %15 = rnn.collect %14 : !rnn.seq<2> -> tensor<?x?x2xf32>
      %16 = rnn.final last %6 else %2 : !rnn.seq<4> -> tensor<?x4xf32>
      rnn.yield %15, %16 : tensor<?x?x2xf32>, tensor<?x4xf32>
    }
    return %0#0, %0#1 : tensor<?x?x2xf32>, tensor<?x4xf32>
  }
  sched.plan @plan sizes [-1, -1] {
    sched.statement "h_1_in" width 4 writes ["h_1_in_v0", "h_1_in_v1"] reads [] {macs = 24 : i64, work = 16 : i64}
    sched.statement "h_1" width 4 writes ["h_1_v0"] reads ["{ [t, n, c] -> h_1_v0[t - 1, n, k] : 0 <= k < 4 }", "{ [t, n, c] -> h_1_in_v0[t, n, c] }", "{ [t, n, c] -> h_1_v0[t - 1, n, c] }", "{ [t, n, c] -> h_1_in_v1[t, n, c] }"] {macs = 32 : i64, work = 236 : i64}
    sched.statement "h_2_in" width 4 writes ["h_2_in_v0", "h_2_in_v1"] reads ["{ [t, n, c] -> h_1_v0[t, n, k] : 0 <= k < 4 }"] {macs = 32 : i64, work = 16 : i64}
    sched.statement "h_2" width 4 writes ["h_2_v0"] reads ["{ [t, n, c] -> h_2_v0[t - 1, n, k] : 0 <= k < 4 }", "{ [t, n, c] -> h_2_in_v0[t, n, c] }", "{ [t, n, c] -> h_2_v0[t - 1, n, c] }", "{ [t, n, c] -> h_2_in_v1[t, n, c] }"] {macs = 32 : i64, work = 236 : i64}
    sched.statement "output_y" width 2 writes ["output_y_v0"] reads ["{ [t, n, c] -> h_2_v0[t, n, k] : 0 <= k < 4 }"] {macs = 8 : i64, work = 6 : i64}
    sched.statement "output_y_2" width 1 writes ["output_y_2_v0"] reads ["{ [t, n, c] -> output_y_v0[t, n, k] : 0 <= k < 2 }"] {work = 62 : i64}
    sched.statement "output_y_3" width 2 writes ["output_y_3_v0"] reads ["{ [t, n, c] -> output_y_2_v0[t, n, k] : 0 <= k < 1 }", "{ [t, n, c] -> output_y_v0[t, n, c] }"] {work = 6 : i64}
    sched.dependence "{ h_1[t, n, c] -> h_1[t' = 1 + t, n' = n, c'] }"
    sched.dependence "{ h_1_in[t, n, c] -> h_1[t' = t, n' = n, c' = c] }"
    sched.dependence "{ h_1[t, n, c] -> h_2_in[t' = t, n' = n, c'] }"
    sched.dependence "{ h_2[t, n, c] -> h_2[t' = 1 + t, n' = n, c'] }"
    sched.dependence "{ h_2_in[t, n, c] -> h_2[t' = t, n' = n, c' = c] }"
    sched.dependence "{ h_2[t, n, c] -> output_y[t' = t, n' = n, c'] }"
    sched.dependence "{ output_y[t, n, c] -> output_y_2[t' = t, n' = n, c'] }"
    sched.dependence "{ output_y_2[t, n, c] -> output_y_3[t' = t, n' = n, c'] }"
    sched.dependence "{ output_y[t, n, c] -> output_y_3[t' = t, n' = n, c' = c] }"
    sched.slices ["h_1_in", "h_1", "h_2_in", "h_2", "output_y", "output_y_2", "output_y_3"] steps "{ [t] -> [t' = 0] }" rows "{ [n] -> [n' = n] }" channels "{ [c] -> [k = 0] }" exact
    sched.schedule "wavefront" workers 2 when "[T, N] -> {  : T >= 8 and N >= 2 and ((T >= 200 and N >= 28) or (40 <= T <= 199 and 6 <= N <= 27) or (T <= 39 and N <= 5)) }" {
      sched.tile "h_1_in" steps [6] rows 1 channels 4 time "{ [k, r, p] -> [0, k + 1, 6, 0, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "h_1" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [0, floor(k/6) + 2, 5, k, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "h_2_in" steps [6] rows 1 channels 4 time "{ [k, r, p] -> [0, k + 3, 4, 0, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "h_2" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [0, floor(k/6) + 4, 3, k, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "output_y" steps [6] rows 1 channels 2 time "{ [k, r, p] -> [0, k + 5, 2, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "output_y_2" steps [6] rows 1 channels 1 time "{ [k, r, p] -> [0, k + 6, 1, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "output_y_3" steps [6] rows 1 channels 2 time "{ [k, r, p] -> [0, k + 7, 0, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.ring "h_1_in_v0" steps 12
      sched.ring "h_1_in_v1" steps 12
      sched.ring "h_1_v0" steps 12
      sched.ring "h_2_in_v0" steps 6
      sched.ring "h_2_in_v1" steps 6
      sched.ring "h_2_v0" steps 12
      sched.ring "output_y_v0" steps 12
      sched.ring "output_y_2_v0" steps 6
    }
    sched.schedule "wavefront" workers 2 when "[T, N] -> {  : T >= 40 and N <= 5 and ((T >= 200 and N >= 2) or N <= 1) }" {
      sched.tile "h_1_in" steps [24] rows 1 channels 4 time "{ [k, r, p] -> [0, k + 1, 6, 0, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "h_1" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [0, floor(k/24) + 2, 5, k, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "h_2_in" steps [24] rows 1 channels 4 time "{ [k, r, p] -> [0, k + 3, 4, 0, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "h_2" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [0, floor(k/24) + 4, 3, k, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "output_y" steps [24] rows 1 channels 2 time "{ [k, r, p] -> [0, k + 5, 2, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "output_y_2" steps [24] rows 1 channels 1 time "{ [k, r, p] -> [0, k + 6, 1, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "output_y_3" steps [24] rows 1 channels 2 time "{ [k, r, p] -> [0, k + 7, 0, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.ring "h_1_in_v0" steps 48
      sched.ring "h_1_in_v1" steps 48
      sched.ring "h_1_v0" steps 48
      sched.ring "h_2_in_v0" steps 24
      sched.ring "h_2_in_v1" steps 24
      sched.ring "h_2_v0" steps 48
      sched.ring "output_y_v0" steps 48
      sched.ring "output_y_2_v0" steps 24
    }
    sched.schedule "wavefront" workers 2 when "[T, N] -> {  : 2 <= T <= 39 and N >= 6 and ((T >= 8 and N >= 28) or T <= 7) }" {
      sched.tile "h_1_in" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [0, k + 1, 6, 0, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "h_1" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [0, floor(k/1) + 2, 5, k, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "h_2_in" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [0, k + 3, 4, 0, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "h_2" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [0, floor(k/1) + 4, 3, k, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "output_y" steps [1] rows 1 channels 2 time "{ [k, r, p] -> [0, k + 5, 2, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "output_y_2" steps [1] rows 1 channels 1 time "{ [k, r, p] -> [0, k + 6, 1, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "output_y_3" steps [1] rows 1 channels 2 time "{ [k, r, p] -> [0, k + 7, 0, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.ring "h_1_in_v0" steps 2
      sched.ring "h_1_in_v1" steps 2
      sched.ring "h_1_v0" steps 2
      sched.ring "h_2_in_v0" steps 1
      sched.ring "h_2_in_v1" steps 1
      sched.ring "h_2_v0" steps 2
      sched.ring "output_y_v0" steps 2
      sched.ring "output_y_2_v0" steps 1
    }
    sched.schedule "wavefront" workers 2 when "[T, N] -> {  : 2 <= T <= 199 and N >= 3 and ((T >= 40 and N >= 28) or (8 <= T <= 39 and 6 <= N <= 27) or (T <= 7 and N <= 5)) }" {
      sched.tile "h_1_in" steps [3] rows 1 channels 4 time "{ [k, r, p] -> [0, k + 1, 6, 0, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "h_1" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [0, floor(k/3) + 2, 5, k, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "h_2_in" steps [3] rows 1 channels 4 time "{ [k, r, p] -> [0, k + 3, 4, 0, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "h_2" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [0, floor(k/3) + 4, 3, k, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "output_y" steps [3] rows 1 channels 2 time "{ [k, r, p] -> [0, k + 5, 2, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "output_y_2" steps [3] rows 1 channels 1 time "{ [k, r, p] -> [0, k + 6, 1, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "output_y_3" steps [3] rows 1 channels 2 time "{ [k, r, p] -> [0, k + 7, 0, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.ring "h_1_in_v0" steps 6
      sched.ring "h_1_in_v1" steps 6
      sched.ring "h_1_v0" steps 6
      sched.ring "h_2_in_v0" steps 3
      sched.ring "h_2_in_v1" steps 3
      sched.ring "h_2_v0" steps 6
      sched.ring "output_y_v0" steps 6
      sched.ring "output_y_2_v0" steps 3
    }
    sched.schedule "wavefront" workers 2 {
      sched.tile "h_1_in" steps [12] rows 1 channels 4 time "{ [k, r, p] -> [0, k + 1, 6, 0, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "h_1" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [0, floor(k/12) + 2, 5, k, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "h_2_in" steps [12] rows 1 channels 4 time "{ [k, r, p] -> [0, k + 3, 4, 0, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "h_2" steps [1] rows 1 channels 4 time "{ [k, r, p] -> [0, floor(k/12) + 4, 3, k, 0] }" worker "{ [k, r, p] -> [0] }"
      sched.tile "output_y" steps [12] rows 1 channels 2 time "{ [k, r, p] -> [0, k + 5, 2, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "output_y_2" steps [12] rows 1 channels 1 time "{ [k, r, p] -> [0, k + 6, 1, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.tile "output_y_3" steps [12] rows 1 channels 2 time "{ [k, r, p] -> [0, k + 7, 0, 0, 0] }" worker "{ [k, r, p] -> [1] }"
      sched.ring "h_1_in_v0" steps 24
      sched.ring "h_1_in_v1" steps 24
      sched.ring "h_1_v0" steps 24
      sched.ring "h_2_in_v0" steps 12
      sched.ring "h_2_in_v1" steps 12
      sched.ring "h_2_v0" steps 24
      sched.ring "output_y_v0" steps 24
      sched.ring "output_y_2_v0" steps 12
    }
  }
}

{-#
  dialect_resources: {
    builtin: {
      constant_3: "0x08000000FBBFFE3EAA62FE3E43F4F83E5778D23E1FE5E63E0DCB633C2081C13DBCD82ABEB0D1AABD7F0CA9BEA1E9B3BE52A5B9BE30B823BE1D79EBBDAE0C4DBEF6671CBDA2B4DA3E1477C1BCC1E0943E82379B3EC1CCF1BE095DB33D0BB30E3B2851B33E04BCB6BA5E1AE1BECD8E70BEA67A763C4A66F03DD46BD9BE077CDE3E5EBC223E",
      constant_2: "0x08000000BA4E92BE93EEF6BDDFEB3E3E439786BDF306F23E43CFDDBEE6DA073C97AA88BE67D9C43E308FA53E21BFEA3EED257CBEE02EB6BE621AD33E9AB7C33E6A84BBBEA78D7ABE54BDE4BEF73E093DE1A3B6BEBE7EB93EF85493BE39D5353E30C09FBE0223EEBE1E55C9BEE7719BBE94B0ED3EB77EACBE071A86BE76CAD2BDAC83B8BE",
      constant_1: "0x080000001530F03E600AB53EDB6FB23EFC35C1BD1751283C6151773E01D4ACBDBB90E03DA45D133E3978DD3E65C1B1BEA357563EDCAFE1BDA150493D06E1F2BE1C271EBE8BB7003C56F4DE3E75D8E93E2E8B07BD7EC1C8BD75E7BFBEF7D1143ED1A48FBD779375BE5A1585BE87F7CDBE0DE7853DA5669B3E831CE03E865B71BD176688BE",
      constant: "0x080000006125133DF21011BE772512BF0438A23E5CEF7B3EFA011CBE509FA03E1F2CF5BE759CEA3D919A8FBEF23901BF0DE18C3EB3819C3DF06EC03ED4ABB93D1132D2BE0778E0BECEDCD3BE57C7F2BEB7FCF83E6D7E08BFEC07FC3D1D9E0DBA6B465CBD"
    }
  }
#-}
