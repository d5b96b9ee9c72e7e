#map = affine_map<()[s0, s1] -> (s0, s1, 2)>
#map1 = affine_map<()[s0, s1] -> (s1, 4)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map3 = affine_map<(d0, d1, d2) -> (d1, d2)>
module {
  func.func @model(%arg0: index {rnn.name = "T"}, %arg1: index {rnn.name = "N"}, %arg2: tensor<?x?x3xf32> {rnn.name = "x", rnn.shape = affine_map<()[s0, s1] -> (s0, s1, 3)>}, %arg3: tensor<?x4xf32> {rnn.name = "h0", rnn.shape = #map1}, %arg4: tensor<?xi32> {rnn.name = "len", rnn.shape = affine_map<()[s0, s1] -> (s1)>}) -> (tensor<?x?x2xf32> {rnn.name = "y", rnn.shape = #map}, tensor<?x4xf32> {rnn.name = "hn", rnn.shape = #map1}) attributes {rnn.version = 1 : i64} {
    %cst = arith.constant dense<[-0.230607897, -0.17654562, -3.180820e-02, -0.338444948, -0.208842099, 0.341732144, -0.201373056, 0.0227002185]> : tensor<8xf32>
    %cst_0 = arith.constant dense_resource<constant_3> : tensor<8x4xf32>
    %cst_1 = arith.constant dense_resource<constant_2> : tensor<8x4xf32>
    %cst_2 = arith.constant dense<[0.216202453, -0.239441469, 0.122582763, 0.0834497138, 0.289064318, 0.312670678, -0.271987915, 0.0481370166]> : tensor<8xf32>
    %cst_3 = arith.constant dense_resource<constant_1> : tensor<8x4xf32>
    %cst_4 = arith.constant dense_resource<constant> : tensor<8x3xf32>
    %cst_5 = arith.constant dense<[0.0411677547, -0.345743477]> : tensor<2xf32>
    %cst_6 = arith.constant dense<[[-0.164510012, 0.0356729701, -0.146543398, -0.244325399], [-0.390668452, 0.101622708, -0.414050251, 0.00484828698]]> : tensor<2x4xf32>
    %0:2 = rnn.system steps(%arg0) rows(%arg1) lengths(%arg4 : tensor<?xi32>) -> tensor<?x?x2xf32>, tensor<?x4xf32> {
      %1 = rnn.input %arg2 at #map2 : tensor<?x?x3xf32> -> !rnn.seq<3>
      %2 = rnn.input %arg3 at #map3 : tensor<?x4xf32> -> !rnn.seq<4>
      %3 = rnn.cell "h[0]"(%1) : (!rnn.seq<3>) -> !rnn.seq<3> {
      ^bb0(%arg5: tensor<3xf32>):
        rnn.yield %arg5 : tensor<3xf32>
      }
      %4 = rnn.shift %5 by [-1] init %2 : !rnn.seq<4>
      %5 = rnn.cell "h[1]"(%3, %4) : (!rnn.seq<3>, !rnn.seq<4>) -> !rnn.seq<4> {
      ^bb0(%arg5: tensor<3xf32>, %arg6: tensor<4xf32>):
        %11 = rnn.matvec %cst_4[0, 0], %arg5 : tensor<8x3xf32>, tensor<3xf32> -> tensor<8xf32>
        %12 = rnn.matvec %cst_3[0, 0], %arg6 : tensor<8x4xf32>, tensor<4xf32> -> tensor<8xf32>
        %13 = arith.addf %11, %12 : tensor<8xf32>
        %14 = arith.addf %13, %cst_2 : tensor<8xf32>
        %extracted_slice = tensor.extract_slice %14[0] [4] [1] : tensor<8xf32> to tensor<4xf32>
        %extracted_slice_7 = tensor.extract_slice %14[4] [4] [1] : tensor<8xf32> to tensor<4xf32>
        %15 = rnn.sigmoid %extracted_slice : tensor<4xf32>
        %16 = arith.mulf %15, %arg6 : tensor<4xf32>
        %17 = rnn.sigmoid %extracted_slice : tensor<4xf32>
        %cst_8 = arith.constant dense<1.000000e+00> : tensor<4xf32>
        %18 = arith.subf %cst_8, %17 : tensor<4xf32>
        %19 = math.tanh %extracted_slice_7 : tensor<4xf32>
        %20 = arith.mulf %18, %19 : tensor<4xf32>
        %21 = arith.addf %16, %20 : tensor<4xf32>
        rnn.yield %21 : tensor<4xf32>
      }
      %6 = rnn.shift %7 by [-1] : !rnn.seq<4>
      %7 = rnn.cell "h[2]"(%5, %6) : (!rnn.seq<4>, !rnn.seq<4>) -> !rnn.seq<4> {
      ^bb0(%arg5: tensor<4xf32>, %arg6: tensor<4xf32>):
        %11 = rnn.matvec %cst_1[0, 0], %arg5 : tensor<8x4xf32>, tensor<4xf32> -> tensor<8xf32>
        %12 = rnn.matvec %cst_0[0, 0], %arg6 : tensor<8x4xf32>, tensor<4xf32> -> tensor<8xf32>
        %13 = arith.addf %11, %12 : tensor<8xf32>
        %14 = arith.addf %13, %cst : tensor<8xf32>
        %extracted_slice = tensor.extract_slice %14[0] [4] [1] : tensor<8xf32> to tensor<4xf32>
        %extracted_slice_7 = tensor.extract_slice %14[4] [4] [1] : tensor<8xf32> to tensor<4xf32>
        %15 = rnn.sigmoid %extracted_slice : tensor<4xf32>
        %16 = arith.mulf %15, %arg6 : tensor<4xf32>
        %17 = rnn.sigmoid %extracted_slice : tensor<4xf32>
        %cst_8 = arith.constant dense<1.000000e+00> : tensor<4xf32>
        %18 = arith.subf %cst_8, %17 : tensor<4xf32>
        %19 = math.tanh %extracted_slice_7 : tensor<4xf32>
        %20 = arith.mulf %18, %19 : tensor<4xf32>
        %21 = arith.addf %16, %20 : tensor<4xf32>
        rnn.yield %21 : tensor<4xf32>
      }
      %8 = rnn.cell "output y"(%7) : (!rnn.seq<4>) -> !rnn.seq<2> {
      ^bb0(%arg5: tensor<4xf32>):
        %11 = rnn.matvec %cst_6[0, 0], %arg5 : tensor<2x4xf32>, tensor<4xf32> -> tensor<2xf32>
        %12 = arith.addf %11, %cst_5 : tensor<2xf32>
        %13 = rnn.reduce logsumexp %12 : tensor<2xf32> -> tensor<1xf32>
        %14 = rnn.broadcast %13 : tensor<1xf32> -> tensor<2xf32>
        %15 = arith.subf %12, %14 : tensor<2xf32>
        rnn.yield %15 : tensor<2xf32>
      }
      %9 = rnn.collect %8 : !rnn.seq<2> -> tensor<?x?x2xf32>
      %10 = rnn.final last %5 else %2 : !rnn.seq<4> -> tensor<?x4xf32>
      rnn.yield %9, %10 : tensor<?x?x2xf32>, tensor<?x4xf32>
    }
    return %0#0, %0#1 : tensor<?x?x2xf32>, tensor<?x4xf32>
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
