"""One module per op: its public function, shape rule and gradient."""
