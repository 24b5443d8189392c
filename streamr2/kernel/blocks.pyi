from typing import final

from streamr2.kernel.arrays import Arrays

@final
class Rows(Arrays): ...
