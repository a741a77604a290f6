def outputs_of(*a):
    raise NotImplementedError
