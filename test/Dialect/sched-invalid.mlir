// RUN: rnnc-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{has sizes for one or two axes and for the rows}}
sched.plan @plan sizes [1] {
  sched.statement "a" width 32 writes ["x"] reads []
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 32 writes ["x"] reads []
  // expected-error @+1 {{repeats the name a}}
  sched.statement "a" width 32 writes ["x"] reads []
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 32 writes ["x"] reads []
  // expected-error @+1 {{is the second to write x}}
  sched.statement "b" width 32 writes ["x"] reads []
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 32 writes ["x"] reads []
  // expected-error @+1 {{is the last, so it has no condition}}
  sched.schedule "s" workers 1 when "{ : }" {
    sched.tile "a" steps [1] rows 1 channels 32 time "" worker ""
  }
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 32 writes ["x"] reads []
  sched.schedule "s" workers 1 {
    sched.tile "a" steps [1] rows 1 channels 32 time "" worker ""
    // expected-error @+1 {{names no statement that is still untiled}}
    sched.tile "a" steps [1] rows 1 channels 32 time "" worker ""
  }
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 32 writes ["x"] reads []
  sched.schedule "s" workers 1 {
    // expected-error @+1 {{needs a positive number of steps on each axis}}
    sched.tile "a" steps [0] rows 1 channels 32 time "" worker ""
  }
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 32 writes ["x"] reads []
  sched.schedule "s" workers 1 {
    // expected-error @+1 {{splits channels in multiples of 16}}
    sched.tile "a" steps [1] rows 1 channels 10 time "" worker ""
  }
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 32 writes ["x"] reads []
  // expected-error @+1 {{does not tile a}}
  sched.schedule "s" workers 1 {
    sched.ring "x" steps 2
  }
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 32 writes ["x"] reads []
  sched.schedule "s" workers 1 {
    sched.tile "a" steps [1] rows 1 channels 32 time "" worker ""
    // expected-error @+1 {{names no variable that still lacks a ring}}
    sched.ring "y" steps 2
  }
}

// -----
sched.plan @plan sizes [-1, -1] {
  // expected-error @+1 {{sweeps by 1 or -1 on one axis, and only then has a period}}
  sched.statement "a" width 32 writes ["x"] reads [] {period = 16}
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 32 writes ["x"] reads [] {sweeps = 1 : si64, period = 16}
  sched.schedule "s" workers 1 {
    // expected-error @+1 {{must hold whole blocks of 16 steps}}
    sched.tile "a" steps [24] rows 1 channels 32 time "" worker ""
  }
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 32 writes ["x"] reads [] {sweeps = 1 : si64, period = 16}
  sched.schedule "s" workers 1 {
    sched.tile "a" steps [32] rows 1 channels 32 time "" worker ""
    // expected-error @+1 {{must hold whole blocks of 16 steps}}
    sched.ring "x" steps 8
  }
}
