"""The devices. Nothing above this package asks which kind it is on."""
