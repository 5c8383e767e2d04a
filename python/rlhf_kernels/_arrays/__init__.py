"""All that lies between a public function and the extension: options, arrays, tensors and autograd.

Start at `call.run`. Nothing is imported here, because `openmp` must run before the extension loads.
"""
