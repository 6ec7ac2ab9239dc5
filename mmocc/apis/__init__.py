"""One public function for each command. Import the module that you need: some load torch."""
