# Model-written. The markup is described in __init__.py; a topic is an opening exchange and its follow-ups.
space: " "
reply_chars: [470, 640]
slots:
  product: "{hervidor|lámpara|batidora|mochila|monitor|freidora|silla de oficina|aspiradora|teclado|tienda de campaña|tostadora|impresora|arrocera|secador|estantería|altavoz|taladro|humidificador|maleta|rúter}"
  issue: "{llegó con arañazos|tiene una esquina rota|huele a plástico quemado|vino sin una pieza|es de otro color|hace un ruido raro|parece de segunda mano|tiene una junta suelta}"
  city: "{Lisboa|Oslo|Praga|Viena|Dublín|Bilbao|Milán|Atenas|Oporto|Zúrich|Valencia|Sevilla|Granada|Lyon|Nápoles|Málaga}"
  fault: "{se congela al arrancar|pierde borradores|se cierra al exportar|se queda en blanco|no sincroniza|duplica las entradas}"
  person: "{María Ortega|Tomás Rivas|Pilar Navarro|Óscar Vidal|Ana Soto|Lucas Ferrer|Nuria Campos|Iván Molina}"
  street: "{calle del Puerto|calle Molino|avenida del Olmo|paseo de la Cantera|ronda Norte|calle Huertas} {2-98}"
  brand: "{Miga|Hogaza|Espiga|Corteza} {Dorada|Serena|del Sur|de Abril|Feliz}"
  month: "{enero|febrero|marzo|abril|mayo|junio|julio|agosto|septiembre|octubre|noviembre|diciembre}"
  date: "{2-28} de {month}"
  weekday: "{lunes|martes|miércoles|jueves|viernes}"
  amount: "{25-480},{00|50|95|99} €"
  fee: "{3-19},{00|50|99} €"
  phone: "600 000 {100-999}"
open_lead: "{Hola de nuevo.|Cambio de tema.|Perdona la molestia.|Necesito ayuda.|Otra cosa.|Buenas.|Sigo con mi lista.}"
follow_lead: "{Vale.|Ya.|Entendido.|Ya veo.|Mmm.|De acuerdo.|Tiene sentido.|Bueno es saberlo.|Bien.|Ah, espera.}"
tails:
  - "{Necesito|Quisiera} tenerlo {resuelto|cerrado|listo} antes del {weekday}."
  - "{Nunca he hecho esto|No lo encuentro en la web|Quiero asegurarme antes de decidir}."
  - "Mi {pareja|colega|vecina|hermano} {oyó otra cosa|no deja de preguntarme|tuvo problemas el año pasado}."
  - "Estoy en {el trabajo|el metro|mi descanso} y {tengo algo de prisa|no puedo mirarlo}."
  - "{Llevo una semana agotadora|El correo no lo dejaba claro|Empieza a ser urgente}."
thanks: ["{Gracias|Muchas gracias|Mil gracias}, {me ayuda mucho|ya me queda claro|es lo que necesitaba}.", "{De nada|Me alegra ayudar|Un placer}. Le dejo unos últimos apuntes."]
notes:
  - "Lo he {anotado|registrado|archivado} en la incidencia {ticket}, así que {cualquier compañero|el turno de tarde|quien le atienda} podrá seguir sin pedirle más explicaciones."
  - "Recibirá {un resumen|una confirmación|una copia} por correo en {10-55} minutos; si no llega, mire en {la carpeta de spam|promociones}."
  - "Nunca facilite {su contraseña|un código de un solo uso|su tarjeta} a quien le {llame|escriba} diciendo que trabaja con nosotros."
  - "Nuestros {operadores|agentes|especialistas} atienden hasta las {18-22}:00 en días laborables, y el {weekday2} suele haber {menos|más} espera."
  - "Asegúrese de {activar los avisos|tener sus datos al día|no bloquear nuestros mensajes}, porque las novedades se envían automáticamente."
  - "Si no tiene noticias en {tres días|una semana|48 horas}, responda aquí y {un supervisor|un agente veterano|la responsable de turno} revisará el caso."
  - "Tiene acumulados {200-9000} puntos de fidelidad, que {puede canjear más adelante|valen un año más|no se ven afectados}."
  - "Puede seguir el trámite en {Actividad|Mis solicitudes|Casos recientes}, donde {cada paso lleva fecha|también puede adjuntar archivos|los cambios aparecen enseguida}."
  - "Esta semana {hay mucha demanda|falta personal|renovamos los sistemas}, por lo que las {respuestas|comprobaciones|aprobaciones} pueden tardar {2-4} días más."
  - "Las {cláusulas|condiciones|normas} completas figuran en el apartado {2-18} del {centro de ayuda|contrato|manual de servicio}, con varios ejemplos."
  - "{Conserve|No borre|Guarde siempre} la confirmación, pues es la prueba más {rápida|sencilla} de lo acordado hoy."
  - "Quizá le llegue después una breve {encuesta|valoración}; es voluntaria y se completa en unos {2-6} minutos."
filler:
  shop:
    notes:
      - "En el almacén de {city} quedan {3-90} unidades de su {product}, y el recuento se actualiza {cada hora|de noche|dos veces al día}."
      - "Asegúrese de {fotografiar|guardar|revisar} {la etiqueta|la caja|el albarán} de su {product}, por si el transportista pone pegas."
      - "El pedido {order} sumó {amount} con impuestos y lo {embaló|revisó|pesó} nuestro personal, no un vendedor externo."
      - "Los artículos {voluminosos|frágiles|pesados} van con otra agencia, que {escribe|llama} unos {20-60} minutos antes de llegar."
      - "Como detalle le he añadido el vale {code}, de {fee}, válido en {menaje|accesorios|todo lo no rebajado}."
      - "El fabricante {revisó|renovó|actualizó} hace poco este modelo de {product}, así que el {manual|herraje|acabado} puede diferir de las fotos."
      - "Nunca {tire el embalaje|quite el número de serie|firme la entrega} sin haber examinado bien su {product}."
    topics:
      - - ["{Quiero devolver|Pido el reembolso de|Necesito que recojáis} mi {product} del pedido {order}, porque {issue}.", "Lamento saber que su {product} {issue}. He aprobado la devolución y le abonaremos {amount} tras la inspección."]
        - ["{¿Hace falta el tique?|¿Necesito justificante?}", "No hace falta nada en papel, porque la compra ya consta."]
        - ["¿Quién {paga|cubre} los portes?", "Nosotros. Le mando una etiqueta prepagada que aceptan en cualquier oficina."]
        - ["{¿Cuándo veré el dinero?|¿Cuánto tardaré en cobrar?}", "El banco suele abonarlo {3-9} días hábiles después de recibir el paquete."]
        - ["{¿Y si prefiero un cambio?|¿Podría llevarme otra unidad?}", "Sí, el reemplazo de su {product} saldría en cuanto hagamos la recogida."]
      - - ["{¿Dónde está mi {product}?|Sigo sin mi {product}.} El pedido {order} debía llegar el {date} y el seguimiento {no avanza|está vacío}.", "El paquete quedó retenido en {city} por {un error de clasificación|mal tiempo|una etiqueta rota}. Ya está en ruta y llegará en {2-5} días."]
        - ["¿Y si {no hay nadie en casa|he salido}?", "El repartidor lo intenta dos veces y luego lo deja {7-14} días en un punto de recogida."]
        - ["{¿Se puede acelerar?|¿Hay algo más rápido?}", "Lo he pasado a urgente sin cobrarle el recargo de {fee}."]
        - ["{¿Se habrá perdido?|¿Debo preocuparme?}", "Es improbable, pues se escaneó a las {time}. Si ocurriera, lo reenviaríamos gratis."]
        - ["Entonces {mándalo a una taquilla|desvíalo a un comercio cercano}.", "He pedido el desvío y recibirá un PIN cuando pueda retirarlo."]
      - - ["Me {cobrasteis|cargasteis} dos veces mi {product} el {date}, {amount} cada vez. {¿Puedes mirarlo?|Arréglalo, por favor.}", "Veo ambos apuntes en el pedido {order}. Uno es solo una retención, que acabo de liberar."]
        - ["¿{Llamo|Aviso} al banco?", "Aún no; abrir una disputa congelaría la anulación durante semanas."]
        - ["{¿Por qué ha pasado?|¿De quién fue el fallo?}", "La pasarela caducó a las {time} y repitió el pago."]
        - ["{¿Me lo das por escrito?|Necesito algo para mi gestor.}", "He emitido una factura rectificada con un único pago de {amount}."]
        - ["Me {dejó en descubierto|costó intereses}.", "Suba un extracto con la penalización y se la reintegraremos entera."]
      - - ["{Busco|Quiero comprar} algún modelo de {product} para {mi piso|la oficina|un estudiante} por unos {amount}. ¿Qué {hay|tenéis}?", "La gama {Clásica|Compacta|Estudio} encaja en ese presupuesto, y {40-900} compradores le dan un 4,{1-9} por su {solidez|diseño|tamaño}."]
        - ["{¿Cuánto dura la garantía?|¿Y si se rompe?}", "Cubrimos piezas y mano de obra {2-5} años, salvo daños accidentales."]
        - ["¿Viene en {gris|blanco|verde|azul}?", "Sí, aunque ese tono tarda {3-12} días más en salir."]
        - ["{¿Puedo pagar a plazos?|¿Se puede financiar?}", "Puede dividirlo en {3-6} mensualidades sin intereses."]
        - ["{Apártame|Resérvame} una unidad.", "Le guardamos su {product} hasta el {date}, sin compromiso."]
  travel:
    notes:
      - "La reserva {order} tiene tarifa {estándar|semiflexible|reducida}, con {amount} ya abonados y las tasas locales aparte."
      - "{city} acoge {un maratón|una feria|un festival} hacia el {date}, así que habrá {gentío|calles cortadas|precios altos} en el centro."
      - "Asegúrese de que el nombre del {pasaporte|DNI} coincide con la reserva, pues el {personal|proveedor} puede rechazarla."
      - "El seguro de anulación para {city} cuesta {fee} por persona y cubre {enfermedad|huelgas|enlaces perdidos}, pero no un cambio de idea."
      - "En {city} se espera tiempo {suave|lluvioso|ventoso|soleado} y unos {9-27} grados, aunque la previsión puede variar."
      - "Lleve siempre descargado el bono {code}, porque {la cobertura|la itinerancia|el wifi público} puede fallar al llegar."
      - "{person}, que nos representa en {city}, puede ayudarle allí con {indicaciones|documentos extraviados|reclamaciones}."
    topics:
      - - ["{Necesito pasar|Quiero cambiar|Mueve} mi vuelo a {city}, reserva {order}, al {date}, {si es posible|en la misma clase}.", "Ese día hay salida hacia {city} a las {time} con {2-9} plazas. La diferencia es de {fee} y se la he bloqueado."]
        - ["{¿Incluye equipaje?|¿Cuántos bultos puedo llevar?}", "Incluye un bulto de mano y otro facturado de hasta {18-23} kilos."]
        - ["{¿Es directo?|¿Hace escalas?}", "Para en {city2}, con {50-95} minutos para el enlace."]
        - ["¿Con cuánta antelación {llego|me presento}?", "Calcule dos horas, ya que el mostrador cierra {40-60} minutos antes."]
        - ["{¿Hay algo más tarde?|¿Qué alternativas tengo?}", "Sale otro a las 22:{10-55}, pero aterriza sin transporte público."]
      - - ["{Búscame|Necesito|Quiero} un hotel en {city} para {2-7} noches desde el {date}, cerca {de la estación|del casco antiguo|del río}.", "El {Regente|Bellavista|Meridiano|Astoria} de {city} ofrece una doble por {amount} en total, a {3-15} minutos a pie."]
        - ["{¿Entra el desayuno?|¿Dan de comer por la mañana?}", "Sirven un bufé hasta las diez por {fee} cada huésped."]
        - ["¿Y si llego {de madrugada|muy tarde}?", "La recepción abre toda la noche y les he pedido que mantengan la habitación."]
        - ["¿Tiene {aparcamiento|gimnasio|lavandería}?", "Sí, en el sótano, sin coste para los clientes."]
        - ["{¿Puedo echarme atrás?|¿Piden señal?}", "No se cobra nada hasta {2-5} días antes, y hasta entonces anula gratis."]
      - - ["Mi tren a {city} del {date} llegó {70-190} minutos tarde. {¿Me corresponde indemnización?|Quiero reclamar.}", "Ese retraso da derecho a {la mitad|un cuarto} del importe. He reclamado al operador por la reserva {order}."]
        - ["¿Qué {papeles|pruebas} hacen falta?", "Basta una foto del billete, porque vemos los registros de llegada."]
        - ["Además tuve que pagar {un taxi|una comida}.", "Los gastos razonables se pueden añadir si conserva el recibo."]
        - ["{¿Efectivo o vales?|¿Cómo se cobra?}", "Puede elegir, y en saldo recibe un {10-20} por ciento más."]
        - ["¿Y si {se niegan|dicen que no}?", "Acudiríamos a la junta arbitral, que tarda unas {4-9} semanas."]
  software:
    notes:
      - "La versión actual de {app} es la {version}, que mejora {el arranque|la búsqueda|el modo sin conexión|el uso de memoria} en equipos antiguos."
      - "Nunca {fuerce el apagado|borre la carpeta de datos|desconecte el disco} mientras {app} sincroniza, pues podría dañar el índice local."
      - "Su espacio está al {12-95} por ciento, sobre todo por {adjuntos|revisiones antiguas|vídeos compartidos}, dentro de lo permitido."
      - "Los servidores de {city} tendrán mantenimiento el {date2}, y {app} será de solo lectura unos {15-90} minutos."
      - "Asegúrese de que su {cortafuegos|antivirus|navegador} no bloquea {app}, algo que suele causar síntomas confusos."
      - "El diagnóstico {code} ya está con los ingenieros; recoge {tiempos|datos del equipo|trazas de error}, pero nada de su contenido."
      - "En {el foro|la videoteca|la guía} de {app} hay un tutorial con capturas para ordenador y móvil."
    topics:
      - - ["Desde {la última actualización|ayer|que cambié de portátil}, {app} {fault} y da el error {100-999}. {¿Qué hago?|Lo necesito para trabajar.}", "Cuando {app} {fault}, suele ser por la caché. Abra Ajustes, elija Reparar y reinicie el programa."]
        - ["¿Perderé {algo|mis archivos}?", "No, solo se borran datos temporales; sus documentos siguen en el servidor."]
        - ["{No ha servido.|Lo probé y sigue igual.}", "Entonces reinstale desde la página de descargas y ejecútelo como administrador."]
        - ["{¿Solo me pasa a mí?|¿Hay más afectados?}", "Tenemos {12-300} avisos parecidos y estamos probando un parche."]
        - ["¿Dónde está {el registro|ese menú}?", "Pulse el engranaje de la esquina y baje hasta Avanzado."]
      - - ["No {puedo entrar en|consigo abrir} mi cuenta de {app}, y el enlace de recuperación {ha caducado|no llega|sale vacío}.", "La cuenta se bloqueó a las {time} tras {3-9} intentos fallidos. La he desbloqueado y le envío otro enlace."]
        - ["{¿Me han pirateado?|¿Se ha colado alguien?}", "No veo accesos desde ningún dispositivo desconocido."]
        - ["¿Cuánto {dura|tiempo tengo}?", "El enlace sirve una vez y vence a los {20-60} minutos."]
        - ["{Activa|Configura} la verificación en dos pasos.", "Ya está. Escanee el recuadro con un autenticador e imprima las claves de rescate."]
        - ["{No he recibido nada.|Sigo esperando.}", "Lo he reenviado por otro servidor, que debería ser más rápido."]
      - - ["Mi suscripción a {app} se renueva el {date} por {amount}. {¿Hay un plan más barato?|Quiero bajar de nivel.}", "El plan Básico de {app} cuesta {fee} al mes y cubre su uso reciente. Puede empezar en la próxima renovación."]
        - ["¿{A qué renunciaría|Qué echaría en falta}?", "Perdería {el soporte prioritario|los temas propios|el historial} y algo de espacio."]
        - ["¿Puedo compartirlo con mi {equipo|familia}?", "Caben hasta {2-6} personas, cada una con su acceso."]
        - ["¿Hay descuento para {estudiantes|asociaciones|pagos anuales}?", "Sí, un {10-35} por ciento una vez comprobados los requisitos."]
        - ["¿Y si {me arrepiento|cambio de idea}?", "Puede volver a subir cuando quiera y pagar solo los días restantes."]
probes:
  constraint:
    - {say: ["<<No puedo comer {marisco|cacahuetes|sésamo}>>, ni siquiera trazas, así que tenlo en cuenta.", "Entendido, lo haré."], ask: "Resérvanos una cena en {city} para el {weekday}."}
    - {say: ["Recuerda que <<jamás vuelo con {Norvia|SkyLark|AeroVale}>> después de lo del invierno pasado.", "Queda anotado."], ask: "Llévame a {city} el {date}, lo más rápido posible."}
    - {say: ["¿Me reenvías la factura de {order}? <<{Voy|Me muevo} en silla de ruedas>> y la copia está en el piso de arriba.", "La factura va de camino."], ask: "Prepara un día de turismo por {city}."}
    - {say: ["¿Ha salido el pedido {order}? <<Trabajo de noche y duermo hasta las {dos|tres} de la tarde>>, igual no vi el aviso.", "Salió ayer del almacén."], ask: "Concierta la visita de un técnico el {weekday}."}
    - {say: ["Por norma, <<en mi casa no entra nada de {cuero|lana|plumón}>>. Es cuestión de principios.", "Lo respeto."], ask: "Elígeme un buen abrigo de invierno."}
    - {say: ["A partir de ahora, <<no me propongas nada de más de {40-90} €>>, que este año estoy ahorrando.", "Me ceñiré a eso."], ask: "¿Qué auriculares me compro?"}
    - {say: ["¿Se limpia bien mi {product}? <<{Nuestros gatos lo muerden|Nuestro gatito lo muerde} todo>> y se ensucia mucho.", "Sí, basta un paño húmedo."], ask: "Escoge unas plantas para mi salón."}
    - {say: ["¿Me mandas en PDF el manual de mi {product}? <<Todos mis equipos llevan {Linux|Debian|Fedora}>> y vuestro visor no abre.", "Le envío el PDF."], ask: "Recomiéndame un editor de vídeo de pago."}
  correction:
    - {say: ["El piano hay que entregarlo en {street}, por la puerta lateral.", "He anotado {street}.", "<<Corrijo: ahora es {street2}.>> Antes te di la antigua.", "Gracias, ya está cambiado."], ask: "¿Dónde van a entregar el piano?"}
    - {say: ["El montador puede localizarme en el {phone} cuando esté de camino.", "Le pasaré el {phone}.", "Antes me bailaron las cifras, perdona. <<Debería ser {phone2}.>>", "Actualizado."], ask: "¿A qué número llamará el montador?"}
    - {say: ["Esperamos {20-39} invitados en la fiesta de aniversario; apúntalo para el cáterin.", "Avisaré al cáterin.", "Se han apuntado más primos, así que <<pon que seremos {41-60}>>.", "He subido la cifra."], ask: "¿Con cuántos invitados cuenta el cáterin del aniversario?"}
    - {say: ["Programa la revisión de la caldera para el {date}, si tienen hueco.", "Queda para el {date}.", "Olvida el día que te di para la revisión; <<me va mejor el {date2}>>.", "Ya está movida."], ask: "¿Cuándo vienen por lo de la caldera?"}
    - {say: ["{person} recogerá las llaves de repuesto en vuestro mostrador de mi parte.", "Esperaremos a {person}.", "Cambio de planes: <<irá {person2} a por ellas>>, que la otra persona está enferma.", "He sustituido el nombre."], ask: "¿Quién recoge las llaves de repuesto?"}
    - {say: ["Cortad el estor de la cocina a {80-110} cm de ancho, en lino liso.", "El taller tiene la medida.", "He vuelto a medir y me equivoqué: <<en realidad son {115-150} cm>>.", "Por suerte no habían empezado."], ask: "Confirma el ancho del estor de la cocina."}
  paraphrase:
    - {say: ["Para que conste, <<soy {dentista|fisioterapeuta|electricista} desde hace {6-25} años>>, por si hay descuento para el gremio.", "Lo consultaré."], ask: "¿Cómo me gano la vida?"}
    - {say: ["<<Mi hija hace {6-14} años el {date}>>, así que ese mes compraré bastante.", "Qué ilusión."], ask: "¿Cuándo es el cumpleaños de mi niña?"}
    - {say: ["Dile al mensajero que <<en el portal hay que marcar {1000-9999}>> y luego almohadilla.", "Se lo diré."], ask: "¿Cómo se entra en mi edificio?"}
    - {say: ["<<Conduzco un {Seat Ibiza|Honda Jazz|Kia Ceed} de {2012-2023}>>, así que me cuesta recoger cajas grandes.", "Podemos llevárselas."], ask: "¿Qué coche tengo?"}
    - {say: ["<<Nací y crecí en {city}>>, así que me alegra ver que tenéis sucursal allí.", "Qué casualidad."], ask: "¿Cuál es mi ciudad de origen?"}
    - {say: ["<<Dejé {Compralia|Todoya|Carrito} porque filtraron mis datos>>, y espero que tengáis más cuidado.", "Nos lo tomamos en serio."], ask: "¿Por qué abandoné la tienda anterior?"}
  order:
    - {say: ["Que graben detrás del reloj <<«{Cada hora contigo cuenta|El tiempo me trajo a casa}, {1990-2020}»>>.", "El joyero tiene el texto."], ask: "Traduce el grabado al francés."}
    - {say: ["La tarjeta de las flores debe decir <<«{Mejórate pronto|Mucho ánimo}, te echamos de menos en la planta {2-9}»>>.", "La florista lo escribirá."], ask: "Haz que rime el mensaje del ramo."}
    - {say: ["¿Cuánto costaría una puesta a punto de mi vieja bicicleta en vuestro taller?", "Serían <<{amount} de mano de obra y {fee} de cables>>."], ask: "Suma el presupuesto de la bicicleta y divídelo entre dos."}
    - {say: ["¿Cuánto mide, ya montado, el armario de roble del catálogo de primavera?", "Tiene <<{180-220} cm de alto, {90-160} de ancho y {50-65} de fondo>>."], ask: "Pasa a pulgadas las dimensiones del armario."}
    - {say: ["¿Dónde y a qué hora quedo con el guía de la ruta en kayak?", "En <<el muelle {2-19}, junto al quiosco azul, a las {time}>>."], ask: "Escribe un mensaje a mi amiga explicando cómo unirse a lo del kayak."}
    - {say: ["Nuestro coro necesita camisetas: <<{3-9} pequeñas, {10-19} medianas y {3-9} grandes>>. ¿Las tenéis?", "Sí, hay de todas."], ask: "Duplica las cantidades del coro y enuméralas."}
  edit:
    - {script: photos, say: ["Escríbeme un script que ordene mis fotos en carpetas por mes.", "Aquí tiene:\n\n{draft}", "El script de las fotos debería copiar en vez de mover, y admitir PNG.", "Actualizado:\n\n<<{revised}>>"], ask: "Añade un modo de simulación al script de las fotos."}
    - {script: expenses, say: ["¿Puedes hacer un script que sume mis gastos por comercio desde un CSV?", "Esto servirá:\n\n<<{draft}>>"], before: ["¿Volvemos al script de gastos que hiciste?", "Claro. ¿Qué cambio?"], ask: "Ahora haz que muestre primero los mayores."}
    - {row: "| {product#} | {1-9} | {amount#} |", draft: "| Artículo | Cantidad | Precio |\n|---|---|---|\n{rows}", say: ["Haz una tabla de compras para nuestra casa rural, con precios.", "Para empezar:\n\n<<{draft}>>"], before: ["Necesito otra vez la tabla de la casa rural.", "La tengo. ¿Qué hago con ella?"], ask: "Ahora ordénala por precio."}
    - {row: "| {city#} | {1-4} | {amount#} |", draft: "| Parada | Noches | Coste |\n|---|---|---|\n{rows}[[=>\n| París | 2 | {amount} |]]", say: ["Prepara una tabla de paradas para mi año sabático, con noches y costes.", "Una opción:\n\n{draft}", "Pon dos noches en París al final de la tabla del sabático.", "Hecho:\n\n<<{revised}>>"], ask: "Quita la parada más cara de la tabla del sabático."}
    - say: ["Redacta una carta a mi casero sobre la humedad del dormitorio.", "Un borrador:\n\n<<{draft}>>"]
      draft: "A la atención de {person}:\n\nLe escribo por la humedad del dormitorio, que ya le comuniqué el {date}. Desde entonces la mancha se ha extendido por la pared exterior, la pintura se desprende y el moho vuelve a los pocos días de limpiarlo. Ventilo cada mañana y mantengo la calefacción encendida, por lo que creo que la causa es el canalón roto que hay sobre la ventana.\n\nYa he gastado {amount} en paliar los daños. Le ruego que envíe a un profesional en un plazo de {10-21} días y me indique cuándo empezará la obra. Puedo abrirle cualquier {weekday}. He vivido muy a gusto aquí y preferiría resolverlo entre nosotros, sin acudir al ayuntamiento.\n\nAtentamente,\nSu inquilino"
      ask: "Haz más firme la carta a mi casero."
    - say: ["Escribe una carta de baja a mi gimnasio, que la piscina siempre está cerrada.", "Puede enviar esto:\n\n<<{draft}>>"]
      draft: "A la atención de {person}:\n\nPor la presente comunico mi baja como socio, con número {code}, a partir del {date}. Me apunté sobre todo para nadar, pero la piscina lleva {5-14} semanas cerrada y en recepción nadie sabe cuándo volverá a abrir. Las clases de tarde que se ofrecen a cambio estaban llenas cada vez que he intentado asistir.\n\nComo no he podido usar las instalaciones que pagué, solicito que no se aplique el preaviso y se me devuelvan {amount}. Ruego también que anulen la domiciliación y confirmen que no debo nada. Entregaré la llave de la taquilla esta semana. Sus monitores siempre han sido amables y me plantearé volver cuando acaben las obras.\n\nAtentamente,\nUn antiguo socio"
      ask: "Reduce a la mitad la carta del gimnasio."
  sequence:
    - {first: true, say: ["<<Hola, ¿vendéis tarjetas regalo, y podría cargar una con {amount}?>>", "Sí, por cualquier importe."], ask: "¿Qué fue lo primero que te pregunté?"}
    - {first: true, say: ["<<Buenos días, ¿abre los festivos vuestra exposición de {city}?>>", "Sí, con horario reducido."], ask: "Recuérdame con qué duda empecé esta conversación."}
    - {say: ["<<Dame presupuesto para tapizar en {terciopelo|pana} un sofá de tres plazas.>>", "Sale por {amount}.", "<<¿Recogéis {pilas gastadas|cartuchos usados} para reciclar en vuestras tiendas?>>", "Sí, en todas las cajas."], ask: "¿Qué pregunté justo después del presupuesto del sofá?"}
    - {say: ["<<¿Tenéis el catálogo en {gallego|euskera|letra grande} para una amiga mayor?>>", "Sí, le mando uno.", "<<¿Cuánto cuesta alquilar esquís y un {remolque|cofre} un fin de semana?>>", "Sale por {amount}."], ask: "¿Qué pregunté justo antes del alquiler de esquís?"}
  proposal:
    - {say: ["Nos mudamos en {month} y no tengo ni idea de cómo organizarlo.", "Le sugiero esto: <<las cajas llegan el {date}, {2-4} operarios cargan una semana después y el resto va a un trastero por {amount}>>."], ask: "Adelante con el plan que propusiste para la mudanza."}
    - {say: ["Mi difunto padre dejó estantes llenos de casetes. ¿Cómo podría conservarlos?", "Yo optaría por <<enviarlos en lotes de {10-30} al estudio de {city}, digitalizarlos y guardar dos copias por {amount}>>."], ask: "Hagamos lo que recomendaste con las cintas de papá."}
    - {say: ["Voy a abrir una panadería pequeña y no sé cómo llamarla.", "Tres ideas: <<primero {brand}, segundo {brand2} y tercero {brand3}>>."], ask: "Nos quedamos con el segundo nombre que sugeriste."}
    - {say: ["Una compañera se jubila el mes que viene. ¿Qué podríamos regalarle?", "Podría ser <<un curso de {cerámica|cocina}, un paseo en {globo|barco} o un {mapa enmarcado|rosal} de {amount}>>."], ask: "Elegimos tu última idea para la jubilación."}
