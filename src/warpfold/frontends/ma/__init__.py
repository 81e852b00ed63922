"""Masked arrays inside `fuse`, where each step gives just what it gives in numpy.ma.

That includes the data under a mask, which np.where and its kin read. A step with no rule here runs
in NumPy. The `wf.` functions, and other libraries' missing values, follow `compound/` instead.
"""
