title: The five studies
description: The designs of Rios, Souvatzidaki, Schmatz, Turino and Gomez, in one run.
include: [rios, souvatzidaki, schmatz, turino, gomez]
