# Moving compiled methods onto a class that an earlier layer defines.
#
# Tensor and Node must be declared before the operators that their methods call. So the methods are
# written in a "donor" class without fields, where `self` is cast, and rebuilt here as the class's
# own. They stay C slots and descriptors, at no cost per call.

from pyautograd._C.memory.cpython cimport (
    allow_attributes, class_dict, copy_number_slots, freeze_if_static, rebuilt_for, seal,
)


cdef inline int graft(type donor, type cls) except -1:
    allow_attributes(cls)
    for name, member in list(vars(donor).items()):
        rebuilt = rebuilt_for(member, cls)
        if name == "__dict__":  # setattr would take this for the class's own
            class_dict(cls)[name] = rebuilt
        elif rebuilt is not None:
            setattr(cls, name, rebuilt)
    copy_number_slots(donor, cls)
    freeze_if_static(cls)
    seal(donor)  # its own methods would take an instance of it for one of `cls`
    return 0
