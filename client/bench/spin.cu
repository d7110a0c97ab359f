// Arithmetic that stands for another process's work.

extern "C" __global__ void PeercopySpin(int steps) {
  float value = threadIdx.x;
  for (int step = 0; step < steps; ++step) value = value * 0.999F + 1;
  // Never true, which the compiler cannot know.
  if (value < 0) __trap();
}
