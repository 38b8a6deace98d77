ant
