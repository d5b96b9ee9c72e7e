#include "rnnc/Driver/Pipeline.h"

#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::registerAllPasses();
  rnnc::registerPassesAndStages();
  mlir::DialectRegistry registry = rnnc::allDialects();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Runs rnnc's passes\n", registry));
}
