from tests.support.indices import forests, public_index

__all__ = ["forests", "public_index"]
