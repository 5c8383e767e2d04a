"""All that lies between a public function and the extension: options, arrays, tensors and autograd.

Start at `call.run`. Nothing is imported here, so that importing the package loads no NumPy.
"""
