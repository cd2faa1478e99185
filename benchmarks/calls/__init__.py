"""Every public function through every interface. Each module here lists one package's `CASES`."""
