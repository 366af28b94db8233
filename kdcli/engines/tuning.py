"""The constants of the engines that steer speed alone. Any value gives a result within tol.

A constant that stands in an engine's own file bears on accuracy, or on the memory budget.
"""

# Choosing a plan

# Below these, planning an expansion would take longer than the direct sum.
QUICK_SECONDS, QUICK_MIXTURE_SECONDS = 2e-3, 0.1
# float32 has its own compiled sweeps, which a short run would not repay.
LEAST_SECONDS_FOR_SINGLE = 1.0
# A shape that fills fewer cells of one width has most of κ in one feature, which does not suit it.
FEW_CELLS = 20

# Lifting many shapes

# Quick shapes are lifted in batches, of up to this time and size.
BATCH_SECONDS, BATCH_BYTES = 0.03, 4e6
# Lifting a shape this quick is mostly Python, which threads would only fight over.
TINY_SECONDS = 3e-4
TASKS_AHEAD, SHARE_FOR_ONE_TASK = 16, 0.02

# Cutting a lattice into pieces of work

# A piece of work counts atoms, and each box as this many more.
BOX_IN_ATOMS = 120
LEAST_PIECE, MOST_PIECE, MOST_SHARED_PIECES = 100_000, 2_000_000, 16
# Pieces are added up once they take this many bytes more than twice their last sum.
LOOSE_BYTES = 32 << 20

# Fields

# Slopes make a direct sum about six times as dear, and a lattice twice.
SLOPES_COST = 3
# The work in one task of the adjoint, in probes, with each box counted as this many more.
LEAST_TASK, LARGE_TASK, BOX_IN_PROBES = 8_000, 1_000_000, 60
# One shape is lifted at a time here, so from this much work on it is cut in two for the threads.
WORTH_HALVING = 24_000

# Masks on a grid

# The least time that two meshes take.
MESH_SECONDS = 1e-3
# The choice between a grid and meshes: the seconds for a multiplication there, and for a cube
# here at a wide σ and at a σ of one voxel.
PRODUCT_SECONDS, CUBE_SECONDS, NARROW_CUBE_SECONDS = 4e-11, 2e-6, 14e-6
